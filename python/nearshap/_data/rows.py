"""What the explainers need from a table, whatever holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearshap._core.batch import Batch
from nearshap._types import Floats


class Cells(NamedTuple):
    """A table as the core sees it: C-ordered (rows, columns) floats.

    `values` holds numbers as they are, categories as codes fixed by the background alone (-1 for
    one it lacks), and NaN for a missing cell. `residuals` holds what rounding to float64 took from
    large integers, or is None if that is nothing. Two cells are equal only if both parts are.
    """

    values: Floats
    residuals: Floats | None = None


class Rows(ABC):
    """Rows in the user's container, with their columns in the background's order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def data(self) -> Any:
        """The rows for `Explanation.data`: the user's container, with a leading axis of rows."""

    @property
    def index(self) -> Any:
        """The row labels, if the container has any."""
        return None

    @property
    @abstractmethod
    def row_bytes(self) -> int:
        """Roughly the memory that one model row takes."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Self: ...

    @abstractmethod
    def cells(self) -> Cells:
        """The dense numeric form. Slice first, where the rows may be many."""

    @abstractmethod
    def model_input(self) -> Any:
        """A copy that the model may keep or overwrite."""

    @abstractmethod
    def mixer(
        self, references: Self, column_players: NDArray[np.uint32], threads: int
    ) -> Callable[[Batch], Any]:
        """A function that builds the model's input for batches that mix these with `references`."""
