"""Times `explain` with `learn="auto"` beside `True` and `False`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import nearshap as ns
from benchmarks.helpers.learning import forecast
from benchmarks.helpers.measure import print_table, rounded, timed
from benchmarks.population.workloads import Workload

_CHOICES: tuple[bool | Literal["auto"], ...] = (False, True, "auto")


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
    rest = forecast(explainer, work.rows(rows), least_seconds, auto=learn == "auto")
    learnt_from = 0 if explainer.surrogate is None else explainer.surrogate.model_rows
    return Cost(training + rest.seconds, learnt_from + rest.model_rows, rest.method)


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
