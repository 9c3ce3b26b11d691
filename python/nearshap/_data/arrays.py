"""Rows held in a numeric NumPy array."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearshap._core.batch import Batch
from nearshap._data.rows import Cells, Rows


def numeric_cells(array: NDArray[Any]) -> Cells:
    """The cells of a numeric array, with what float64 cannot hold of 64-bit integers."""
    values = np.ascontiguousarray(array, dtype=np.float64)
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not (np.abs(values) >= 2**53).any():
        return Cells(values)
    low = array & 0xFFFFFFFF
    return Cells(values, np.ascontiguousarray((array - low) - values + low, dtype=np.float64))


class ArrayRows(Rows):
    """An array of shape (rows, ...), which the model gets as `dtype`."""

    def __init__(self, array: NDArray[Any], dtype: np.dtype[Any]) -> None:
        self.array = array
        self.dtype = dtype
        self._width = math.prod(array.shape[1:])

    def __len__(self) -> int:
        return len(self.array)

    @property
    def data(self) -> NDArray[Any]:
        return self.array

    @property
    def row_bytes(self) -> int:
        return self._width * self.dtype.itemsize

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.array[start:stop], self.dtype)

    def cells(self) -> Cells:
        return numeric_cells(self.array.reshape(len(self), self._width))

    def model_input(self) -> NDArray[Any]:
        return np.array(self.array, dtype=self.dtype, order="C")

    def mixer(
        self, references: Self, column_players: NDArray[np.uint32], threads: int
    ) -> Callable[[Batch], Any]:
        x, r = (
            np.ascontiguousarray(rows.array, dtype=self.dtype).reshape(len(rows), self._width)
            for rows in (self, references)
        )
        shape = (-1, *self.array.shape[1:])
        return lambda batch: batch.write(x, r, column_players, threads).reshape(shape)
