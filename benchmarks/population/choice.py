"""Times `explain` with `learn="auto"` beside `True` and `False`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import nearshap as ns
from benchmarks.helpers.measure import print_table, rounded, timed
from benchmarks.population.workloads import Workload
from nearshap._engine import DEFAULT_TOL, Request
from nearshap._explainers.blackbox.game import BlackBox
from nearshap._support.chunks import chunks
from nearshap._weighting.variants import Variants

_CHOICES: tuple[bool | Literal["auto"], ...] = (False, True, "auto")
_FIRST_ROWS = 16


class Cost(NamedTuple):
    """Of a whole job, learning included."""

    seconds: float
    model_rows: float
    method: str


def whole_cost(work: Workload, rows: int, learn: bool | Literal["auto"]) -> Cost:
    X = work.rows(rows)
    e, seconds = timed(
        lambda: ns.explain(work.black_box, X, work.background, learn=learn, progress=False)
    )
    return Cost(seconds, e.model_rows, str(e.method))


def extrapolated_cost(
    work: Workload, rows: int, learn: bool | Literal["auto"], least_seconds: float, learning: int
) -> Cost:
    """Decides and learns as for the whole job, but then explains only its first rows."""
    explainer, training = ns.Explainer(work.black_box, work.background), 0.0
    if learn is True:
        explainer, training = timed(partial(explainer.learn, budget=learning))
    game = explainer._game
    assert isinstance(game, BlackBox)
    if learn == "auto":
        game.learn_where_it_pays()
    X, marginal = game.background.align(work.rows(rows)), Variants.of(game.background, None)
    run, starting = timed(lambda: game.start(X, marginal, Request(tol=DEFAULT_TOL, progress=False)))
    before, done, seconds = run.model_rows, 0, 0.0

    def explain_next() -> int:
        part = X.slice(done, 2 * done + _FIRST_ROWS)
        for chunk in chunks(len(part), len(part), progress=False):
            run.explain(part, chunk, lambda _: None)
        return len(part)

    while done < rows and seconds < least_seconds:
        count, more = timed(explain_next)
        done, seconds = done + count, seconds + more
    learnt_from = 0 if explainer.surrogate is None else explainer.surrogate.model_rows
    return Cost(
        training + starting + seconds * rows / done,
        learnt_from + before + (run.model_rows - before) * rows / done,
        run.method,
    )


def print_choices(
    works: Iterable[Workload],
    rows: int,
    cost: Callable[[Workload, int, bool | Literal["auto"]], Cost],
) -> None:
    def line(work: Workload) -> tuple[object, ...]:
        never, always, auto = costs = [cost(work, rows, learn) for learn in _CHOICES]
        return (
            work.name,
            *(round(each.model_rows / rows) for each in costs),
            *(each.seconds for each in costs),
            auto.method,
            rounded(auto.seconds / min(never.seconds, always.seconds)),
            rounded(never.seconds / auto.seconds),
        )

    header = [f"{what}, {learn}" for what in ("Model rows", "Seconds") for learn in _CHOICES]
    print_table(
        f"explain on {rows:,} rows: model rows for each, and seconds for all",
        ["Workload", *header, "auto's method", "auto ÷ the better", "False ÷ auto"],
        map(line, works),
    )
