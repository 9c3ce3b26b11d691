"""`nearshap.explain`."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearshap._data import Column, Groups, Summary, Table
from nearshap._data.kept import Keep, key_list, parted
from nearshap._data.reading import read
from nearshap._engine import DEFAULT_TOL, Outputs
from nearshap._explainers.asking.functions import Output
from nearshap._explainers.explainer import Explainer, learn_where_it_pays
from nearshap._explainers.model import pytorch
from nearshap._explainers.questions.losses import Loss
from nearshap._results.explanation import Explanation
from nearshap._weighting.neighbourhood import Neighbourhood

# Fewer rows than this do not stand for a population: their mean is off by over a fifth of a
# column's standard deviation.
FEWEST_AS_BACKGROUND = 20


def explain(
    model: object,
    X: Table,
    background: Table | Summary | None = None,
    *,
    output: Output | Literal["loss"] = "auto",
    y: ArrayLike | None = None,
    loss: Loss = "auto",
    keep: Keep = None,
    outputs: Outputs = None,
    weights: ArrayLike | None = None,
    fixed_background: bool | None = None,
    groups: Groups | None = None,
    categorical: Sequence[Column] | None = None,
    feature_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    link: Literal["identity", "logit"] = "identity",
    method: Literal["auto", "exact", "sampling", "kernel"] = "auto",
    dtype: DTypeLike | None = None,
    batch_rows: int | None = None,
    concurrency: int = 1,
    threads: int | None = None,
    neighbourhood: Neighbourhood | None = None,
    budget: int | None = None,
    tol: float | None = DEFAULT_TOL,
    seed: int = 0,
    select: int | None = None,
    penalty: float | None = None,
    background_error: bool = True,
    learn: bool | Literal["auto"] = "auto",
    progress: bool | None = None,
) -> Explanation:
    """Explain a model's output for the rows of `X`, in one call.

    It is `Explainer(model, background)(X, tol=0.02)`, with every option of both, unless it
    learns first. Keep an `Explainer` instead if more rows will come.

    Args:
        background: the references, all of which count. By default they are the rows of `X`, if
            there are at least 20.
        learn: whether a black box is first imitated by a surrogate, which saves most of the model's
            work over many rows. `"auto"` does so if the job is long, by the count of its rows and
            of the model rows that a few of them take; the result's `method` is then `"learnt"`.
            It needs the extra `nearshap[learn]`, and does not learn without. No other route learns.
    """
    automatic = isinstance(learn, str) and learn == "auto"
    if not (automatic or isinstance(learn, bool | np.bool_)):
        raise TypeError(f"learn must be True, False or 'auto'; got {learn!r}")
    if background is None:
        background = own_background(
            model, parted(X, keys, None)[0] if (keys := key_list(keep)) else X
        )
    explainer = Explainer(
        model,
        background,
        output=output,
        loss=loss,
        outputs=outputs,
        weights=weights,
        fixed_background=fixed_background,
        groups=groups,
        categorical=categorical,
        feature_names=feature_names,
        output_names=output_names,
        link=link,
        method=method,
        dtype=dtype,
        batch_rows=batch_rows,
        concurrency=concurrency,
        threads=threads,
    )
    if automatic:
        learn_where_it_pays(explainer)
    elif learn:
        explainer = explainer.learn(seed=seed, progress=progress)
    return explainer(
        X,
        y=y,
        keep=keep,
        neighbourhood=neighbourhood,
        budget=budget,
        tol=tol,
        seed=seed,
        select=select,
        penalty=penalty,
        background_error=background_error,
        progress=progress,
    )


def own_background(model: object, X: Table) -> Table:
    count, table = 1, X
    if pytorch.several_inputs(model, X):
        table = next(iter(X.values() if isinstance(X, Mapping) else X))  # type: ignore[arg-type]
    if not isinstance(table, Mapping):
        rows = read(table, "the table to explain")
        count = len(rows) if rows.row_shape else min(len(rows), 1)
    if count < FEWEST_AS_BACKGROUND:
        raise ValueError(
            f"with no background, rows are compared with the other rows of X, and {count} are too "
            "few to stand for a population; pass background=, such as the training rows"
        )
    return X
