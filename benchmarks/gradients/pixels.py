"""MNIST by pixel: error against time, for nearshap's routes, gradient methods and the peers."""

import warnings
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from matplotlib import pyplot as plt
from torch import Tensor, nn

import nearshap as ns
from benchmarks.gradients import contestants
from benchmarks.helpers import mnist
from benchmarks.helpers.measure import print_table, rounded, timed

_REFERENCES = 100
# The truth is the mean of two runs with this effort, whose difference gives its own error.
_TRUTH_EFFORT = 6
_OURS, _BLACK_BOX, _DEEP, _EXPECTED = "nearshap", "As a black box", "DeepSHAP", "Expected gradients"
_PLOT = Path("build/networks.png")

# By contestant, its (seconds, relative L2 error) at each effort.
Curves = dict[str, list[tuple[float, float]]]


class _OneOutput(nn.Module):
    def __init__(self, network: nn.Module, label: int) -> None:
        super().__init__()
        self.network, self.label = network, label

    def forward(self, images: Tensor) -> Any:
        return self.network(images)[:, self.label : self.label + 1]


def _dense() -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def _peers(quick: bool) -> list[str]:
    return list(contestants.PEERS)[: 1 if quick else None]


def _race(network: nn.Module, background: Tensor, image: Tensor, quick: bool) -> Curves:
    arguments = network, background, image
    one, other = (
        contestants.by_nearshap("auto", seed)(*arguments, 1 if quick else _TRUTH_EFFORT).ravel()
        for seed in (2**40, 2**41)
    )
    truth, noise = (one + other) / 2, np.square(one - other).sum() / 4
    efforts = (1,) if quick else (0.3, 1, 3)
    field = {
        _OURS: (contestants.by_nearshap("auto"), efforts),
        _BLACK_BOX: (contestants.by_nearshap("sampling"), efforts),
        _DEEP: (contestants.deep_shap, (1,)),
        _EXPECTED: (contestants.expected_gradients, (0.05,) if quick else (0.05, 0.3, 2)),
    }
    field |= {name: (contestants.PEERS[name], (1 if quick else 3,)) for name in _peers(quick)}
    curves: Curves = defaultdict(list)
    for name, (explain, levels) in field.items():
        for effort in levels:
            values, seconds = timed(lambda: explain(*arguments, effort))  # noqa: B023
            squares = max(np.square(np.ravel(values) - truth).sum() - noise, noise)
            curves[name].append((seconds, float(np.sqrt(squares) / np.linalg.norm(truth))))
    return curves


def _cost(curve: list[tuple[float, float]]) -> float:
    """The seconds for an error of 1, from the longest run: variance falls as 1 / time."""
    seconds, error = curve[-1]
    return seconds * error**2


def _plot(races: dict[str, Curves]) -> None:
    figure, panels = plt.subplots(2, 2, figsize=(9, 7), sharey=True, layout="constrained")
    for panel, (title, curves) in zip(panels.flat, races.items(), strict=False):
        for marker, (name, curve) in zip("osD^vP<>X", curves.items(), strict=False):
            panel.loglog(*zip(*curve, strict=True), marker=marker, label=name)
        panel.set(title=title, xlabel="Seconds for one image")
        panel.grid(alpha=0.3)
    figure.supylabel("Relative L2 error", fontsize="medium")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    _PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(_PLOT, dpi=100)
    print(f"The plot is in {_PLOT}.")


def main(quick: bool) -> None:
    makers = {"MLP": _dense} | ({} if quick else {"CNN": mnist.network})
    races, rows = {}, []
    for kind, make in makers.items():
        digits = mnist.trained(epochs=1 if quick else 5, quick=quick, seed=7, make=make)
        background, image = digits.train[: 2 if quick else _REFERENCES], digits.test[:1]
        label = int(digits.network(image).argmax())
        heads = {"probability": nn.Softmax(1)} | ({} if quick else {"logit": nn.Identity()})
        for output, head in heads.items():
            network = _OneOutput(nn.Sequential(digits.network, head), label).eval()
            with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
                curves = races[f"{kind}, {output}"] = _race(network, background, image, quick)
            own = _cost(curves[_OURS])
            peer = min(_peers(quick), key=lambda name: _cost(curves[name]))
            # The black box calls only the network, so it is the witness of the truth.
            assert curves[_BLACK_BOX][-1][1] < 0.5
            seconds, error = curves[_OURS][len(curves[_OURS]) // 2]
            rows.append(
                [f"{kind}, {output}", ns.Explainer(network, background).route.name, seconds]
                + [f"{each:.1%}" for each in (error, curves[_DEEP][0][1], curves[_EXPECTED][-1][1])]
                + [_cost(curves[_BLACK_BOX]) / own, peer, _cost(curves[peer]) / own]
            )
    means = [rounded(geometric_mean([row[k] for row in rows])) for k in (6, 8)]  # type: ignore[misc]
    header = ["Network", "Route", "Seconds", "Error", "DeepSHAP's", "Expected gradients'"]
    header += ["Times the black box", "Best peer", "Times that peer"]
    last = ["geometric mean", *[""] * 5, means[0], "", means[1]]
    print_table(
        "MNIST by pixel: the default budget, and gains at equal error", header, [*rows, last]
    )
    _plot(races)
