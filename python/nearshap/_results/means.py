"""The mean row of an explanation."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearshap._core.questions import error_of_mean, weighted_means
from nearshap._data.background import checked_weights
from nearshap._data.labels import by_row
from nearshap._results.display import comparison, counted, variant_name
from nearshap._results.fields import PER_OUTPUT, Result
from nearshap._results.methods import MEAN
from nearshap._support.types import Floats


def mean(e: Result, weights: ArrayLike | None) -> Result:
    if len(e) == 0:
        raise ValueError("there are no rows, so they have no mean")
    if e.chosen_names is not None and (e.chosen_names != e.chosen_names[0]).any():
        raise ValueError("the rows explain different outputs; name one with outputs= for a mean")
    shares = checked_weights(by_row(weights, e.index, "weights"), len(e))
    shape = (1, *e.shape[1:])

    def averaged(array: Floats) -> Floats:
        return weighted_means(array.reshape(len(e), -1), shares)[0].reshape(1, *array.shape[1:])

    values, of_rows = weighted_means(e.values.reshape(len(e), -1), shares)
    # The rows share their references, so those errors need not cancel: their mean is a bound.
    spread = e.background_error
    effective = shares.sum() ** 2 / (shares @ shares)
    if not e.fixed_background:
        effective = np.fmin(effective, averaged(e.effective_references)[0])
    ends: dict[str, Any] = {
        name: averaged(array) for name in PER_OUTPUT if (array := getattr(e, name)) is not None
    }
    rows = f"{variant_name(e)} over {counted(len(e), 'row')}"
    return replace(
        e,
        **ends,
        values=values.reshape(shape),
        sampling_error=_sampling_error(e, shares).reshape(shape),
        background_error=(
            None if spread is None else np.hypot(of_rows.reshape(shape), averaged(spread))
        ),
        effective_references=np.array([effective]),
        bandwidth=averaged(e.bandwidth),
        converged=np.array([e.converged.all()]),
        chosen_outputs=None if e.chosen_outputs is None else e.chosen_outputs[:1],
        chosen_names=None if e.chosen_names is None else e.chosen_names[:1],
        data=None,
        kept=None,
        index=None,
        variant=MEAN,
        compared=f"{rows}; {comparison(e)}",
        fixed_background=False,
    )


def _sampling_error(e: Result, shares: Floats) -> Floats:
    """Equal rows share their random draws, and so count as one row with all their weight."""
    errors = e.sampling_error.reshape(len(e), -1)
    if not errors.any():
        return np.zeros(errors.shape[1])
    lines = e.values.reshape(len(e), -1)
    _, first, copies = np.unique(lines, axis=0, return_index=True, return_inverse=True)
    return error_of_mean(errors[first], np.bincount(copies.ravel(), shares).astype(np.float64))
