"""Makes a module's mixed rows on its own device, and in its dtypes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshap._core.batch import Batch, Writer

# The core moves cells without reading them, and NumPy lacks some of PyTorch's floats.
_SAME_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class TensorMixer:
    """For one input. To another device than the CPU, it sends one byte for each cell."""

    def __init__(
        self, rows: Tensor, references: Tensor, column_players: NDArray[np.uint32], threads: int
    ) -> None:
        self._rows, self._references = rows, references
        tables: Sequence[Tensor]
        if is_host(rows.device):
            tables = [each.view(_SAME_SIZE[each.element_size()]) for each in (rows, references)]
        else:
            tables = [torch.ones(rows.shape).bool(), torch.zeros(references.shape).bool()]
        flat = [each.reshape(len(each), len(column_players)).numpy() for each in tables]
        self._write = Writer(flat[0], flat[1], column_players, threads)

    def __call__(self, batch: Batch) -> Tensor:
        rows, device = self._rows, self._rows.device
        written = torch.from_numpy(self._write(batch)).reshape(len(batch), *rows.shape[1:])
        if is_host(device):
            return written.view(rows.dtype)
        own, other = torch.from_numpy(batch.pairs()).to(device)
        return torch.where(written.to(device), rows[own], self._references[other])


def is_host(device: torch.device) -> bool:
    return device.type == "cpu"
