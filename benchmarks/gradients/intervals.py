"""How often the gradient route's 95% intervals hold the true value."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

import nearshap as ns
from benchmarks.helpers.measure import print_table

_INPUTS = 256
_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "ReLU": lambda: nn.Sequential(nn.Linear(_INPUTS, 32), nn.ReLU(), nn.Linear(32, 1)),
    "attention": lambda: nn.Sequential(
        nn.Unflatten(1, (16, 16)),
        nn.TransformerEncoderLayer(16, 2, 16, batch_first=True),
        nn.Flatten(),
        nn.Linear(_INPUTS, 1),
    ),
    "max pooling": lambda: nn.Sequential(
        *(nn.Unflatten(1, (1, 16, 16)), nn.Conv2d(1, 2, 3), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(98, 1)),
    ),
}


def main(quick: bool) -> None:
    torch.manual_seed(0)
    table, lines = torch.randn(51, _INPUTS), []
    for name, make in list(_NETWORKS.items())[: 1 if quick else None]:
        network, head = make().eval(), nn.Linear(1, 1)
        # The head is steep, as a trained classifier's is.
        with torch.no_grad():
            logits = network(table)
            head.bias.copy_(-logits.mean() * head.weight.copy_(4 / logits.std())[0])
        explainer = ns.Explainer(nn.Sequential(network, head, nn.Sigmoid()), table[1:])
        runs = [explainer(table[:1], seed=seed) for seed in range(3 if quick else 30)]
        values = np.array([e.values for e in runs])
        # Each run is compared with the mean of the others, whose own variance is allowed for.
        misses = (values - values.mean(0)) * np.sqrt(len(runs) / (len(runs) - 1))
        held = np.abs(misses) <= 1.96 * np.array([e.sampling_error for e in runs])
        lines.append([name, explainer.route.name, f"{held.mean():.1%}"])
    print_table("Intervals at the default budget", ["Network", "Route", "Coverage"], lines)
