"""The settings of a search over latent transforms."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from keras_stn.validation import validate_integer, validate_non_negative, validate_shape

type Starts = int | Sequence[Sequence[float]]
type BeamSizes = Sequence[Sequence[int]]

REFINEMENT_METHODS = ("gradient", "probe")
DEFAULT_STEP_SIZE = 0.04
DEFAULT_KEEP = ((3, 2), (2, 1))


@dataclass(frozen=True)
class SearchConfig:
    """Which poses a search starts from, and how it refines them.

    Starts alone are the paper's exhaustive search (ES), steps from one start its gradient search
    (GD), and both together its ESGD. A candidate is one pair of a class and a start.

    Attributes:
        starts: The initializations: a number of evenly spaced rotations, of which the first is
            the identity, or rows of parameters.
        mirror: Whether to add the mirror image of each start.
        steps: The number of refinement steps.
        refine: `"gradient"` for gradient ascent, or `"probe"` for coordinate search, which tries
            a step in both directions along each parameter. It needs no gradient, but is cheap
            only for families with few parameters.
        step_size: The root mean square of the first step over the parameters.
        decay: The ratio of each step's size to the previous one's.
        penalty: The weight of the family's distance from the start, which for GD is the identity.
        keep: The beam sizes: the `(classes, starts)` that remain before the first step, the
            second, and so on; the last entry repeats. Every view then counts for every class.
            `None` is the paper's unpruned search: every candidate takes every step, and its views
            count only for its class.
    """

    starts: Starts = 1
    mirror: bool = False
    steps: int = 4
    refine: str = "gradient"
    step_size: float = DEFAULT_STEP_SIZE
    decay: float = 0.6
    penalty: float = 0.0
    keep: BeamSizes | None = DEFAULT_KEEP

    def __post_init__(self) -> None:
        validate_integer("steps", self.steps, minimum=0)
        if self.refine not in REFINEMENT_METHODS:
            raise ValueError(f"refine is {self.refine!r}, expected gradient or probe")
        for name in "step_size", "decay", "penalty":
            validate_non_negative(name, getattr(self, name))
        if np.ndim(self.starts) == 0:
            validate_integer("starts", self.starts, minimum=0)
        else:
            self._set_rows("starts", np.asarray(self.starts, "float64"), "parameters")
            if not np.isfinite(self.starts).all():
                raise ValueError("starts contains NaN or infinity, expected finite parameters")
        if self.keep is not None:
            if not np.size(self.keep):
                raise ValueError("keep is empty, expected (classes, starts) pairs or None")
            self._set_rows("keep", np.asarray(self.keep), 2)
            for count in np.ravel(self.keep):
                validate_integer("a count in keep", count)

    def _set_rows(self, name: str, rows: np.ndarray, width: int | str) -> None:
        """Stores `rows` as tuples: the config must be hashable to key a traced function."""
        if len(rows):
            validate_shape(name, rows.shape, ("n", width))
        object.__setattr__(self, name, tuple(map(tuple, rows.tolist())))

    @property
    def start_count(self) -> int:
        """The number of starts, without their mirror images."""
        return len(self.starts) if isinstance(self.starts, Sequence) else int(self.starts)

    @property
    def has_rotation_starts(self) -> bool:
        """Whether the starts are several rotations, evenly spaced over the full circle."""
        return not isinstance(self.starts, Sequence) and self.starts > 1

    def get_beam_size(self, step: int) -> Sequence[int] | None:
        """Returns the `(classes, starts)` that take step number `step`, or `None` for all."""
        return None if self.keep is None else self.keep[min(step, len(self.keep) - 1)]

    def compute_step_size(self, step: int) -> float:
        """Returns the size of step number `step`, counting from 0."""
        return self.step_size * self.decay**step


SEARCH_CONFIG_FIELDS = frozenset(field.name for field in fields(SearchConfig))
