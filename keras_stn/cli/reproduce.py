"""`keras-stn reproduce`."""

import argparse

from keras_stn.cli.arguments import Subparsers, parse_budget
from keras_stn.cli.quiet_start import start_tensorflow_quietly


def add_parser(subparsers: Subparsers) -> None:
    """Registers the subcommand."""
    parser = subparsers.add_parser(
        "reproduce",
        help="train the rows of a table from the DeSTNet or Deformable Classifiers paper",
        description="Train each row of a table, and write papers.csv, the table in Markdown and "
        "its figures. Finished trials are reused, and an interrupted one is resumed.",
    )
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="destnet-1, destnet-2, destnet-longer, documents, deformable-1 to deformable-4, "
        "clutter, gains, augmentation or all",
    )
    parser.add_argument(
        "--data",
        metavar="PATH",
        required=True,
        help="a directory of datasets whose names begin with gtsrb, mnist, cifar10 or documents; "
        "one such dataset; or 'download'; rows whose dataset is missing are skipped",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        default="runs/papers",
        help="the directory for the results and the trained models (default: %(default)s)",
    )
    parser.add_argument(
        "--budget",
        type=parse_budget,
        default="short",
        help="short, paper for the papers' training schedules, or a step count for every row "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        metavar="N",
        help="the number of seeds per row (default: 3 for the comparison of CSTN-4 with "
        "DeSTNet-4, and 1 elsewhere)",
    )
    parser.add_argument(
        "--rows",
        metavar="TEXT",
        default="",
        help="train only the rows whose name contains TEXT, ignoring case (default: all rows)",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        default=1,
        help="the number of models to train in parallel processes; on a CPU, one per core is "
        "fastest (default: %(default)s)",
    )
    parser.set_defaults(handler=run_reproduce)


def run_reproduce(options: argparse.Namespace) -> None:
    """Trains the table's missing trials, and writes its results."""
    start_tensorflow_quietly()
    from keras_stn.reproduction import reproduce

    reproduce(
        options.table,
        options.data,
        options.out,
        budget=options.budget,
        seeds=options.seeds,
        rows=options.rows,
        jobs=options.jobs,
    )
