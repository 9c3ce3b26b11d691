"""A background that carries its own weights."""

from dataclasses import dataclass
from typing import Any

from nearshap._types import Flags, Floats


@dataclass(frozen=True, eq=False)
class Summary:
    """A few weighted rows that stand for a table. Any explainer takes it as its background.

    Attributes:
        data: the rows, in the container and dtypes of the table.
        weights: the share of the table that each row stands for.
        categorical: whether each column counts as categorical for distance.
    """

    data: Any
    weights: Floats
    categorical: Flags

    def __len__(self) -> int:
        return len(self.weights)
