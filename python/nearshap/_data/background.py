"""The background: its references, their weights, and the players that its columns form."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearshap._core.weighting import standard_scale
from nearshap._data.arrays import ArrayRows
from nearshap._data.rows import Cells, Rows
from nearshap._types import Flags, Floats

Column: TypeAlias = int | str
Groups: TypeAlias = Mapping[str, Sequence[Column]]


class Background:
    """A private copy of the background, with all that explainers need to know about its columns.

    Attributes:
        rows: the references.
        weights: one for each reference, as given.
        column_names: one for each column, with the axes of a row flattened.
        categorical: one flag for each column.
        column_players: the player that each column belongs to.
        feature_names: one for each player.
        player_shape: the shape of one row's values for one output: an image's, else (players,).
    """

    def __init__(
        self,
        data: Any,
        *,
        weights: ArrayLike | None = None,
        groups: Groups | None = None,
        categorical: Sequence[Column] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        array = np.array(data, order="C")
        if array.ndim < 2 or array.size == 0:
            raise ValueError(f"the background must be a table with rows; got shape {array.shape}")
        self._array = array
        self.rows: Rows = ArrayRows(array, array.dtype)
        self.weights = _checked_weights(weights, len(array))
        width = math.prod(array.shape[1:])
        names = [f"x{j}" for j in range(width)] if feature_names is None else feature_names
        self.column_names: list[str] = list(names)
        self.categorical: Flags = np.zeros(width, dtype=bool)
        self.categorical[[self._position(column) for column in categorical or ()]] = True
        players = {name: [j] for j, name in enumerate(self.column_names)}
        for name, columns in (groups or {}).items():
            members = [self._position(column) for column in columns]
            for j in members:
                del players[self.column_names[j]]
            players[name] = members
        self.feature_names: list[str] = sorted(players, key=lambda name: min(players[name]))
        self.column_players: NDArray[np.uint32] = np.empty(width, dtype=np.uint32)
        for player, name in enumerate(self.feature_names):
            self.column_players[players[name]] = player
        self.player_shape: tuple[int, ...] = (len(players),) if groups else array.shape[1:]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def cells(self) -> Cells:
        return self.rows.cells()

    @cached_property
    def standard_scale(self) -> Floats:
        """Each column's weighted standard deviation."""
        return standard_scale(self.cells.values, self.weights)

    def align(self, data: Any) -> Rows:
        """The rows to explain, checked against the background's columns."""
        array = np.asarray(data)
        if array.shape == self._array.shape[1:]:
            array = array[np.newaxis]
        if array.shape[1:] != self._array.shape[1:]:
            raise ValueError(
                f"the rows to explain have shape {array.shape}, but the background's rows have "
                f"shape {self._array.shape[1:]}"
            )
        return ArrayRows(array, np.result_type(array, self._array))

    def _position(self, column: Column) -> int:
        return self.column_names.index(column) if isinstance(column, str) else column


def _checked_weights(weights: ArrayLike | None, count: int) -> Floats:
    if weights is None:
        return np.ones(count)
    array = np.array(weights, dtype=np.float64)
    if array.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), one a reference; got {array.shape}")
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise ValueError("weights must be finite and not negative, and at least one positive")
    return array
