"""Trains a DeSTNet on traffic signs, reports its test error, and exports it.

python examples/train_gtsrb.py                    # on generated signs
python examples/train_gtsrb.py --data download    # on GTSRB, which is downloaded once
python examples/train_gtsrb.py --data gtsrb.zip   # on a local copy of GTSRB
"""

import argparse

import keras_stn
from keras_stn.cli import reporting_errors, start_tensorflow_quietly

parser = argparse.ArgumentParser(description="Train a DeSTNet on traffic signs and export it.")
parser.add_argument("--data", metavar="PATH|download", help="GTSRB (default: generated signs)")
parser.add_argument("--out", metavar="RUN", help="the run directory (default: a new one in runs/)")
options = parser.parse_args()

with reporting_errors():
    start_tensorflow_quietly()
    # A recipe is a dataclass of settings. To change some, use for example
    # recipe.override({"steps": 1000, "network.family": "affine"}).
    recipe = keras_stn.RECIPES["drawn_signs" if options.data is None else "gtsrb"]
    run = keras_stn.train(recipe, options.data, options.out)

print(f"To classify your images, run: keras-stn predict {run.folder} IMAGES")
