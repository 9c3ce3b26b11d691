"""Error at equal passes on ten sources, beside a peer's estimators, replayed from the tables.

Run `benchmarks.context.tabulate` first.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import nearshap as ns
from benchmarks.context.questions import HEADLINE, SOURCES, TUNING, Question
from benchmarks.helpers.measure import Counted, print_table, relative_error
from benchmarks.helpers.workloads import Array
from benchmarks.single_baseline.games import from_table

PASSES, SEEDS = (32, 64), 20
_BITS = 1 << np.arange(SOURCES)
# (the value of each row of flags, passes, seed) -> Shapley values
Estimator = Callable[[Callable[[Any], Array], int, int], Any]


def exact_values(table: Array) -> Array:
    return from_table("", "", table).truth


def ours(question: Question, table: Array, passes: int, seed: int) -> ns.Explanation:
    def replayed(prompts: list[str], _: str) -> Array:
        return np.asarray(table[[[s in p for s in question.sources] for p in prompts] @ _BITS])

    explainer = ns.ContextExplainer(replayed)
    e = explainer(question.sources, question.text, question.answer, budget=passes, seed=seed)
    assert e.model_rows <= passes
    return e


def _captum(name: str, game: Callable[[Any], Array], passes: int, seed: int) -> Any:
    import torch
    from captum import attr

    torch.manual_seed(seed)
    method = getattr(attr, name)(lambda kept: torch.tensor(game(kept.numpy()), dtype=torch.float32))
    samples = {"ShapleyValueSampling": (passes - 1) // SOURCES, "FeatureAblation": None}
    count = samples.get(name, passes)
    options = {} if count is None else {"n_samples": count}
    return method.attribute(torch.ones(1, SOURCES), **options)[0].numpy()


def _shapiq(name: str, game: Callable[[Any], Array], passes: int, seed: int) -> Any:
    from shapiq import approximator

    options: dict[str, dict[str, Any]] = {
        "KernelSHAP": {"pairing_trick": True},
        "ProxySHAP": {"index": "SV", "max_order": 1},
    }
    estimator = getattr(approximator, name)(SOURCES, random_state=seed, **options.get(name, {}))
    result = estimator.approximate(passes, game)
    return [result[(j,)] for j in range(SOURCES)]


_PEERS: dict[str, dict[str, Estimator]] = {
    "captum": {
        name: partial(_captum, name)
        for name in ("ShapleyValueSampling", "KernelShap", "Lime", "FeatureAblation")
    },
    "shapiq": {
        name: partial(_shapiq, name)
        for name in ("KernelSHAP", "LeverageSHAP", "OddSHAP", "ProxySHAP")
    },
}


def peer_error(estimator: Estimator, table: Array, passes: int) -> float:
    game = Counted(lambda kept: table[np.asarray(kept, bool) @ _BITS])
    with warnings.catch_warnings(action="ignore"):
        values = [estimator(game, passes, seed) for seed in range(SEEDS)]
    assert game.rows <= SEEDS * (passes + 2)
    return relative_error(values, [exact_values(table)] * SEEDS)


def intervals(questions: list[Question]) -> None:
    table = []
    for passes in (16, 3 * SOURCES, 64):
        held, large, clear = [], [], []
        for question in questions:
            truth = exact_values(question.table())
            for seed in range(SEEDS):
                e = ours(question, question.table(), passes, seed)
                low, high = (end[0, :, 0] for end in e.interval())
                held.append((low <= truth) & (truth <= high))
                large += list(held[-1][np.abs(truth) > np.abs(truth).max() / 4])
                clear += [(low[list(question.suffice)] > 0).all()] * bool(question.suffice)
        table.append([passes, *(f"{np.mean(each):.0%}" for each in (held, large, clear))])
    header = ["Passes", "Coverage", "Of the large values", "Two that suffice are clear of 0"]
    print_table("95% intervals", header, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=_PEERS)
    parser.add_argument("--tuning", action="store_true", help="on the questions for tuning")
    options = parser.parse_args()
    questions, peers = TUNING if options.tuning else HEADLINE, _PEERS[options.peer]
    lines: list[list[Any]] = []
    for passes in PASSES:
        ratios = []
        for question in questions:
            table = question.table()
            values = [ours(question, table, passes, seed).values[0, :, 0] for seed in range(SEEDS)]
            error = relative_error(values, [exact_values(table)] * SEEDS)
            theirs = [peer_error(each, table, passes) for each in peers.values()]
            ratios.append(error / min(theirs))
            lines.append([question.name, passes, error, *theirs, ratios[-1]])
        lines.append(["geometric mean", passes, *[""] * (1 + len(peers)), geometric_mean(ratios)])
    header = ["Question", "Passes", "nearshap", *peers, "Over the best"]
    print_table(f"Relative error, beside {options.peer}", header, lines)
    intervals(questions)


if __name__ == "__main__":
    main()
