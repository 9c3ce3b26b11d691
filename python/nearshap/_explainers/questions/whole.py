"""The games that give one row of values for a whole table."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearshap import _engine as engine
from nearshap._core import questions as core
from nearshap._data import Background, Rows
from nearshap._data.background import MOST_SPARSE_CELLS, checked_weights
from nearshap._data.labels import by_row
from nearshap._data.sparse import SparseRows
from nearshap._engine import DEFAULT_TOL, Choice, Game, Keep, Request
from nearshap._engine.jobs import drive, references_of
from nearshap._explainers.questions.evaluation import Evaluation
from nearshap._results.explanation import Explanation
from nearshap._support.chunks import Chunk
from nearshap._support.types import Floats
from nearshap._weighting.variants import Variants

# The most model rows for a question, if the call sets no budget. Chosen: a ceiling of minutes.
DEFAULT_BUDGET = 200_000_000
ONE_OUTPUT = Choice([0], None, keeps_axis=False)


@dataclass(kw_only=True)
class WholeTable:
    """The engine's `Game` and `Play` at once: it holds its table, and so serves one call.

    The engine's one row only stands for that table.
    """

    background: Background
    method: str
    output: str
    choice: Choice
    work: Callable[[Chunk, Keep], int]
    model_rows: int = 0
    noise = None  # which is part of the spread that sampling sees
    row_cells = 1
    advice = "A larger tol or a smaller budget shortens it"

    def start(self, rows: Rows, variants: Variants, request: Request) -> "WholeTable":
        del rows, variants, request
        return self

    def explain(self, rows: Rows, chunk: Chunk, keep: Keep) -> None:
        del rows
        self.model_rows = self.work(chunk, keep)

    def answer(self, rows: Rows, request: Request, variant: str, compared: str) -> Explanation:
        variants = Variants.of(self.background, None)
        # The rows are a sample even if the references are none, so there is a background error.
        self.background = copy.copy(self.background)
        self.background.fixed = False
        e = engine.explain(self, rows.slice(0, 1), variants, request)
        return replace(e, data=None, index=None, variant=variant, compared=compared)


def whole_request(
    budget: int | None, tol: float | None, seed: int, progress: bool | None
) -> Request:
    tol = DEFAULT_TOL if tol is None and budget is None else tol
    return Request(budget=budget, tol=tol, seed=seed, progress=progress)


def weights_for(rows: Rows, weights: object, what: str) -> Floats:
    """The weights of a table that is to be averaged, which must have rows."""
    if not len(rows):
        raise ValueError("the table has no rows, so it has no mean")
    return checked_weights(by_row(weights, rows.index, what), len(rows), what)


def sampled(
    game: Game,
    model: Evaluation,
    rows: Rows,
    weights: Floats,
    request: Request,
    loss: core.Loss | None = None,
    *,
    own_background: bool = False,
) -> WholeTable:
    """The change from the background to `rows`; or, with a loss, how much of it players save."""
    background = game.background
    if isinstance(rows, SparseRows) and len(rows) * rows.width > MOST_SPARSE_CELLS:
        raise ValueError(
            f"this needs a dense copy of the table, which may have {MOST_SPARSE_CELLS:,} cells, "
            f"but the sparse one has {len(rows):,} x {rows.width:,}; take fewer rows"
        )
    job = core.TableJob(
        references_of(background),
        (model.reference_outputs, background.weights),
        rows.cells(),
        (model.predictions, weights),
        loss,
        background.fixed,
        own_background,
        request.budget or DEFAULT_BUDGET,
        request.tol or 0.0,
        request.seed,
    )

    def work(chunk: Chunk, keep: Keep) -> int:
        drive(job, model.evaluator(np.arange(len(rows))), chunk, keep)
        return model.model_rows

    choice = model.played.choice if loss is None else ONE_OUTPUT
    return WholeTable(
        background=background,
        method=model.method,
        output=model.played.output,
        choice=choice,
        work=work,
    )
