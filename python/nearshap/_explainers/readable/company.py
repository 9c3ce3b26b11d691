"""Finds a step that looks across rows, by giving the same rows to it in other company."""

import numpy as np

from nearshap._core.surrogates import ListedPlan
from nearshap._data import Rows
from nearshap._data.containers import Positions
from nearshap._data.sparse import SparseRows
from nearshap._explainers.pipelines.preprocessing import looks_across_rows
from nearshap._explainers.readable.features import Features
from nearshap._support.types import Floats

# The ordinary rows that are tried, the references that join them, and the odd rows that are tried
# alone. Chosen: each trial costs a call of the steps, whose time hardly grows up to these sizes.
_ORDINARY_ROWS, _JOINING_REFERENCES, _LONE_ROWS = 64, 16, 4
# Less than this share of a feature's size is rounding. Derived: a hundred times that of float32.
_ROUNDING = 1e-5


def check_company(features: Features, rows: Rows, found: Floats, *, alone: bool) -> None:
    """Refuses steps that made `found` of these rows, but make something else of them elsewhere.

    They are tried in another order beside some references, and a few are also tried `alone`.
    """
    odd = _odd_rows(rows)
    ordinary = np.linspace(0, len(rows) - 1, min(len(rows), _ORDINARY_ROWS)).astype(np.intp)
    trials = [(np.union1d(odd, ordinary)[::-1], _JOINING_REFERENCES)]
    if alone:  # twice over, since some steps squeeze a table of one row
        trials += [(np.array([row, row]), 0) for row in odd[:_LONE_ROWS]]
    background, of_mixes = features.background, features.of_mixes(rows)
    for tried, joining in trials:
        references = np.linspace(0, len(background) - 1, joining).astype(np.intp)
        own = np.concatenate([np.zeros_like(references), tried])
        kept = np.zeros((len(own), len(background.feature_names)), dtype=bool)
        kept[joining:] = True
        plan = ListedPlan(own, np.concatenate([references, np.zeros_like(tried)]), kept)
        try:
            again = np.concatenate(list(of_mixes(plan, len(own))))[joining:]
        except Exception as error:  # the steps took these very rows before
            raise looks_across_rows(features.users) from error
        if not _alike(again, found[tried]):
            raise looks_across_rows(features.users)


def _odd_rows(rows: Rows) -> Positions:
    """Those that filling or clipping would change: with a missing cell first, then the extremes."""
    if isinstance(rows, SparseRows):
        return np.zeros(1, np.intp)
    cells = rows.cells().values
    missing, filled = np.isnan(cells), np.nan_to_num(cells)
    found = [
        missing.argmax(axis=0)[missing.any(axis=0)],
        filled.argmax(axis=0),
        filled.argmin(axis=0),
    ]
    return np.array(list(dict.fromkeys(np.concatenate(found).tolist())), np.intp)


def _alike(first: Floats, second: Floats) -> bool:
    if first.shape != second.shape:
        return False
    size = np.median(np.abs(np.nan_to_num(second, posinf=0, neginf=0)), axis=0)
    with np.errstate(all="ignore"):  # NumPy 1's `isclose` takes no tolerance for each column
        near = np.abs(first - second) - _ROUNDING * np.abs(second) <= _ROUNDING * size
    return bool((near | np.isclose(first, second, 0, 0, equal_nan=True)).all())
