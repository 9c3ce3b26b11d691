"""`nearshap.loss_importance`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearshap._data import Background, Column, Groups, Rows, Summary, Table
from nearshap._engine import DEFAULT_TOL, Game, Request
from nearshap._explainers.asking.functions import Output
from nearshap._explainers.explainer import Explainer
from nearshap._explainers.one_call import own_background
from nearshap._explainers.questions.evaluation import Evaluation
from nearshap._explainers.questions.losses import Loss, RowLosses
from nearshap._explainers.questions.whole import sampled, weights_for, whole_request
from nearshap._results.display import counted
from nearshap._results.explanation import Explanation
from nearshap._results.methods import LOSS_IMPORTANCE
from nearshap._weighting.variants import Variants


def loss_importance(
    model: object,
    X: Table,
    y: ArrayLike,
    background: Table | Summary | None = None,
    *,
    loss: Loss = "auto",
    output: Output = "auto",
    row_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    fixed_background: bool | None = None,
    groups: Groups | None = None,
    categorical: Sequence[Column] | None = None,
    feature_names: Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    batch_rows: int | None = None,
    concurrency: int = 1,
    threads: int | None = None,
    budget: int | None = None,
    tol: float | None = DEFAULT_TOL,
    seed: int = 0,
    progress: bool | None = None,
) -> Explanation:
    """The loss that each feature saves on labelled rows: SAGE (Covert, Lundberg and Lee, 2020).

    The result has one row, whose values add up to the loss of always giving the mean output, less
    the model's loss. Its `background_error` counts the rows and the references as samples. Use
    held-out rows: on its training rows, a model is also credited for what it learnt by heart.
    The other options are those of `explain`.

    Args:
        y: each row's label. A Series is aligned with a frame by its index.
        background: the references that stand in for a left-out feature; by default `X`.
        loss: `"log"`, `"squared"`, or a function `loss(y, outputs)` that gives one number for each
            row. `"auto"` is the log loss for a classifier, and otherwise the squared one.
        row_weights: one for each row of `X`. With no background they weigh the references too.
        weights: one for each reference.
        budget: as in `explain_change`, for the whole question.
        tol: as in `explain_change`.
    """
    request = whole_request(budget, tol, seed, progress)
    explainer = Explainer(
        model,
        own_background(model, X) if background is None else background,
        output=output,
        weights=row_weights if background is None and weights is None else weights,
        fixed_background=fixed_background,
        groups=groups,
        categorical=categorical,
        feature_names=feature_names,
        dtype=dtype,
        batch_rows=batch_rows,
        concurrency=concurrency,
        threads=threads,
    )

    def run(game: Game, rows: Rows, variants: Variants, request: Request) -> Explanation:
        del variants
        shares = weights_for(rows, row_weights, "row_weights")
        evaluation = Evaluation.of(game, rows, explainer._threads)
        losses = RowLosses(loss, model, output, y, rows, evaluation)
        own = _is_background(rows, game.background)
        whole = sampled(game, evaluation, rows, shares, request, losses.core, own_background=own)
        whole.output = losses.name
        others = "themselves" if own else counted(len(game.background), "reference")
        compared = f"{counted(len(rows), 'labelled row')}, against {others}"
        return whole.answer(rows, request, LOSS_IMPORTANCE, compared)

    return explainer._run(run, X, explainer._variants(None), request)


def _is_background(rows: Rows, background: Background) -> bool:
    return len(rows) == len(background) and np.array_equal(
        rows.cells().values, background.cells.values, equal_nan=True
    )
