"""Each row's leading features, and whether their place among the leaders is certain."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nearshap._data.containers import Positions
from nearshap._data.labels import check_unique
from nearshap._results import intervals
from nearshap._results.cells import originals_at
from nearshap._results.display import selects
from nearshap._results.fields import Fields
from nearshap._results.indexing import Output, flat, one_output
from nearshap._results.methods import FROM_SHAP
from nearshap._results.tables import Library, beside_kept, frame_of, labels_of, library_for
from nearshap._support.options import integer, one_of
from nearshap._support.types import Flags, Floats
from nearshap._support.warnings import warn

Sign: TypeAlias = Literal["both", "positive", "negative"]

# Comparisons of two features that are held at a time. Tuned: a few megabytes.
_COMPARISONS = 1 << 19


class Leaders(NamedTuple):
    """Each is `(n, k)`, with a row's first reason first."""

    features: Positions
    listed: Flags  # whether the value has the wanted sign
    certain: Flags


def leaders(e: Fields, k: int, sign: Sign, level: float) -> Leaders:
    """The first `k` features of each row of an explanation of one output.

    A feature is certain if fewer than `k` others could be ahead of it, and if its value is clear of
    0 where a sign is wanted. Each comparison is a one-sided test at `level`, with the two values'
    errors added in quadrature.
    """
    values, k = flat(e, e.values), integer("k", k)
    one_of("sign", sign, ("both", "positive", "negative"))
    scores = np.abs(values) if sign == "both" else values if sign == "positive" else -values
    features = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    margins = _one_sided_margins(e, level)
    own, own_margins = (np.take_along_axis(each, features, 1) for each in (scores, margins))
    certain = np.empty(features.shape, dtype=bool)
    step = max(1, _COMPARISONS // max(1, features.shape[1] * scores.shape[1]))
    for start in range(0, len(e), step):
        rows = slice(start, start + step)
        leads = own[rows, :, None] - scores[rows, None, :]
        rivals = ~(leads >= np.hypot(own_margins[rows, :, None], margins[rows, None, :]))
        np.put_along_axis(rivals, features[rows, :, None], False, axis=2)
        certain[rows] = rivals.sum(axis=2) < k
    if sign != "both":
        certain &= own > own_margins
    certain &= why_uncertain(e) is None
    return Leaders(features, (own > 0) | (sign == "both"), certain)


def reasons(
    e: Fields, k: int, sign: Sign, level: float, output: Output, library: Library | None
) -> Any:
    warn_if_uncertain(e)
    library_name = library_for(library, e.data)
    # Each sentence of an answer has citations of its own.
    each = (
        range(len(e.output_names)) if output is None and e.answer and e.output_names else [output]
    )
    parts = [_columns(one_output(e, chosen), k, sign, level) for chosen in each]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["cell"] = _one_type(columns["cell"], library_name)
    check_unique([*labels_of(e.kept), *columns], "the frame of reasons, with the kept columns,")
    return beside_kept(e, frame_of(columns, library_name, e.data), columns["row"])


def _columns(e: Fields, k: int, sign: Sign, level: float) -> dict[str, Any]:
    found = leaders(e, k, sign, level)
    rows, ranks = np.nonzero(found.listed)
    features = found.features[rows, ranks]
    columns = {
        "row": rows,
        "rank": ranks + 1,
        "feature": np.array(e.feature_names, dtype=str)[features],
        "cell": originals_at(e, rows, features),
        "value": flat(e, e.values)[rows, features],
        "error": flat(e, e.standard_error)[rows, features],
        "certain": found.certain[rows, ranks],
    }
    if e.chosen_names is not None:
        columns["output"] = e.chosen_names[rows]
    elif e.output_name is not None:
        columns["output"] = np.full(len(rows), e.output_name)
    if e.answer is not None and e.spans is not None:
        columns["start"], columns["stop"] = e.spans[features].T
    return columns


def warn_if_uncertain(e: Fields) -> None:
    if (doubt := why_uncertain(e)) is not None:
        warn(f"no reason is marked certain, since {doubt}")


def why_uncertain(e: Fields) -> str | None:
    """Why none of a result's reasons can be certain, with the way out; None if they can be."""
    if e.method == FROM_SHAP:
        return "shap reports no errors: explain the rows with nearshap"
    if selects(e):
        return "select= and penalty= refit the values: explain the rows without them"
    if e.background_error is None:
        return intervals.NO_BACKGROUND_ERROR
    return None


def _one_sided_margins(e: Fields, level: float) -> Floats:
    """How far each value may be off in one direction: the half width at twice the risk."""
    if not 0.5 < level < 1:
        raise ValueError(f"level must lie between 0.5 and 1, such as 0.95; got {level!r}")
    margins: Floats = flat(e, intervals.half_widths(e, 2 * level - 1))
    return margins


def _one_type(cells: Any, library: str) -> Any:
    """The cells as they are for pandas. Other libraries need one type: numbers, or else text."""
    if library == "pandas":
        return cells
    items = cells.tolist()
    if all(type(cell) in (int, float, type(None)) for cell in items):
        return [None if cell is None else float(cell) for cell in items]
    return [None if cell is None else str(cell) for cell in items]
