"""Tabular networks: the default route beside the same module as a black box, at equal error."""

from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from torch import Tensor, nn

import nearshap as ns
from benchmarks.helpers.measure import print_table, rounded, timed


class _Residual(nn.Module):
    """No chain of dense layers, so the core cannot read it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(width, 64), nn.Linear(64, 1)
        self.block = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 64), nn.ReLU())

    def forward(self, rows: Tensor) -> Any:
        hidden = self.first(rows)
        return self.last(hidden + self.block(hidden))


_NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    "64, ReLU": lambda d: nn.Sequential(nn.Linear(d, 64), nn.ReLU(), nn.Linear(64, 1)),
    "128 and 64, batch norm, GELU": lambda d: nn.Sequential(
        *(nn.Linear(d, 128), nn.BatchNorm1d(128), nn.GELU(), nn.Dropout(0.1)),
        *(nn.Linear(128, 64), nn.GELU(), nn.Linear(64, 1)),
    ),
    "residual, layer norm": _Residual,
}


def _data(quick: bool) -> list[tuple[Any, Any]]:
    pixels, digits = load_digits(return_X_y=True)
    made = make_classification(2000, 100, n_informative=30, random_state=5)
    return [load_breast_cancer(return_X_y=True), (pixels, digits > 4), made][: 1 if quick else 3]


def _fitted(network: nn.Module, rows: Tensor, labels: Tensor) -> nn.Module:
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-2)
    for _ in range(60):
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(network(rows)[:, 0], labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return nn.Sequential(network, nn.Sigmoid()).eval()


def _cost(network: nn.Module, table: Tensor, rows: int, method: Any) -> tuple[str, float]:
    """The route, and its seconds times its variance, which two seeds give."""

    def run(seed: int) -> ns.Explanation:
        explainer = ns.Explainer(network, table[rows:], method=method)
        return explainer(table[:rows], seed=seed, progress=False)

    (one, other), seconds = timed(lambda: (run(0), run(1)))
    return str(one.method), seconds * float(np.square(one.values - other.values).sum())


def main(quick: bool) -> None:
    torch.manual_seed(0)
    lines: list[list[object]] = []
    gains = []
    for X, y in _data(quick):
        table = torch.tensor((X - X.mean(0)) / (X.std(0) + 1e-3), dtype=torch.float32)
        for name, make in _NETWORKS.items():
            network = _fitted(make(X.shape[1]), table, torch.tensor(y, dtype=torch.float32))
            (route, own), (_, called) = (
                _cost(network, table, 1 if quick else 20, method) for method in ("auto", "sampling")
            )
            gains.append(called / own)
            lines.append([X.shape[1], name, route, rounded(gains[-1])])
    lines.append(["geometric mean", "", "", rounded(geometric_mean(gains))])
    header = ["Features", "Network", "Route", "Times the black box"]
    print_table("Tabular networks: 20 rows against the whole table", header, lines)
