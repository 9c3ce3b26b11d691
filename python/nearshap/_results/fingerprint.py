"""A short digest that tells one background from another."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from nearshap._data import Background
from nearshap._data.sparse import SparseRows

# 64 bits: enough to tell the backgrounds in a log apart. It is no defence against forgery.
_HEX_DIGITS = 16

_known: WeakKeyDictionary[Background, str] = WeakKeyDictionary()


def fingerprint(background: Background) -> str:
    """A digest of the references' cells, their order and their weights, but not their names."""
    if background not in _known:
        _known[background] = _digest(background)
    return _known[background]


def _digest(background: Background) -> str:
    rows = background.rows
    heading = f"{len(rows)} by {rows.width}"
    if isinstance(rows, SparseRows):
        arrays = [rows.table.data, rows.table.indices, rows.table.indptr]
    else:
        values, residuals = background.cells
        # Which marker a missing cell has depends on the frame library's version, so none counts.
        missing = np.isnan(values)
        arrays = [np.where(missing, np.nan, values) if missing.any() else values]
        if residuals is not None and residuals[~missing].any():
            arrays.append(residuals[~missing])
        levels = [list(map(str, coder.levels)) for coder in rows.coders if len(coder.levels)]
        heading += ascii(levels)
    return digest_of(heading, [*arrays, background.weights])


def digest_of(heading: str, arrays: Iterable[ArrayLike]) -> str:
    import hashlib  # slow to import

    digest = hashlib.sha256(heading.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array, dtype="<f8").data)
    return digest.hexdigest()[:_HEX_DIGITS]
