"""What is read from a fitted tree model, whatever its library."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearshap._core import model as core
from nearshap._data import Rows
from nearshap._data.containers import Positions
from nearshap._explainers.pipelines.inputs import model_order
from nearshap._explainers.refusals import UnsupportedModelError
from nearshap._explainers.trees.readers.rules import InputRules
from nearshap._explainers.trees.readers.structure import KeyedTable, Trees
from nearshap._support.types import Floats


def refusal(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"nearshap does not read {what}")


@dataclass(frozen=True)
class Link:
    """From the trees' sums to the usual output: `factor * function(scale * sums) + offset`."""

    function: Literal["identity", "logistic", "softmax", "exp"] = "identity"
    scale: float = 1.0
    factor: float = 1.0
    offset: float = 0.0

    def stage(self, scores: int) -> core.Stage:
        each, steps = np.eye(scores), [core.select(np.arange(scores), scores)]
        if self.scale != 1:
            steps.append(core.affine(self.scale * each, np.zeros(scores)))
        if self.function == "softmax":
            steps.append(core.softmax(scores))
        elif self.function != "identity":
            steps.append(core.elementwise(self.function, scores))
        if (self.factor, self.offset) != (1, 0):
            steps.append(core.affine(self.factor * each, np.full(scores, self.offset)))
        return core.chain(steps)


class TreeModel(ABC):
    """A model's trees, and how it takes its rows. Two classes have one score, the second's.

    Attributes:
        width: the number of columns that it takes.
        names: their names, if it was fitted with any.
        rules: what the library does to cells; None if that is more than such rules can say.
        frame_levels: the levels of each `category` column that it was fitted on, where `rules` may
            not know which columns those were.
        link: None if it is not known.
        sums_probabilities: whether the trees add up to probabilities, and not to a raw score.
        sums_in_float32: whether the library adds them up in single precision.
        thresholds_are_cells: whether it splits at training cells, and not between them.
        offset_drops_intercept: whether the library puts an offset in place of the intercept.
        combinations: tables on several columns of `features`. The trees' columns are those of
            `features`, and then the tables'.
        hashed: the columns of categories that it knows only by their hashes.
        caveat: why the model's usual output may differ from the link's, if it may.
    """

    trees: Trees
    width: int
    names: list[str] | None
    rules: InputRules | None
    frame_levels: Sequence[Sequence[object]] = ()
    link: Link | None = None
    sums_probabilities: bool = False
    sums_in_float32: bool = False
    thresholds_are_cells: bool = False
    offset_drops_intercept: bool = False
    combinations: Sequence[KeyedTable] = ()
    hashed: Sequence[int] = ()
    caveat: str | None = None

    @abstractmethod
    def features(self, rows: Rows) -> Floats:
        """The numbers that the library compares with its thresholds, after its own rounding."""

    @property
    def sources(self) -> Positions:
        """For each column of `features`, the model's column that it is made from."""
        return np.arange(self.width)

    @property
    def scores(self) -> int:
        return len(self.trees.intercept)

    def unnamed(self, features: Floats) -> int | None:
        """A `hashed` column in which it may know a category that none of these rows has."""
        del features
        return None

    def column_order(self, references: Rows) -> list[int] | None:
        """Where the background has each of the model's columns; None if they are in its order."""
        return model_order(references, self.width, self.names, self.name_of)

    def name_of(self, label: Hashable) -> str:
        """The entry of `names` that a column with this label gave."""
        return str(label)
