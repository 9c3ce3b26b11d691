"""Handwritten digits, and a small convolutional network trained on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from benchmarks.helpers.datasets import load


@dataclass(frozen=True)
class Digits:
    """Images are (n, 1, 28, 28), from 0 to 1, and shuffled. `network` returns logits."""

    network: nn.Sequential
    train: Tensor
    train_labels: Tensor
    test: Tensor
    test_labels: Tensor

    @property
    def accuracy(self) -> float:
        with torch.no_grad():
            return float((self.network(self.test).argmax(1) == self.test_labels).float().mean())


def network() -> nn.Sequential:
    """The layers of shap's PyTorch MNIST example, as in the paper, up to the softmax."""
    return nn.Sequential(
        *(nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(10, 20, 5), nn.Dropout(), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Dropout(), nn.Linear(50, 10)),
    )


def _images(quick: bool) -> tuple[Tensor, Tensor]:
    if quick:
        pixels, labels = load_digits(return_X_y=True)
        small = torch.tensor(pixels / 16, dtype=torch.float32).reshape(-1, 1, 8, 8)
        return nn.functional.interpolate(small, 28, mode="bilinear"), torch.tensor(labels)
    frame = load("mnist_5k")
    images = torch.tensor(frame.drop(columns="label").to_numpy(np.float32) / 255)
    return images.reshape(-1, 1, 28, 28), torch.tensor(frame["label"].to_numpy())


def trained(
    *,
    epochs: int = 10,
    quick: bool = False,
    seed: int = 0,
    make: Callable[[], nn.Sequential] = network,
) -> Digits:
    """Fits a network on four fifths of 5,000 MNIST images.

    `quick` needs no download: it enlarges the 1,797 digits that scikit-learn ships.
    """
    images, labels = _images(quick)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        train, test = torch.randperm(len(images)).tensor_split([len(images) * 4 // 5])
        fitted = make()
        optimiser = torch.optim.Adam(fitted.parameters(), lr=3e-3)
        for _ in range(epochs):
            for batch in train[torch.randperm(len(train))].chunk(len(train) // 64):
                optimiser.zero_grad()
                loss = nn.functional.cross_entropy(fitted(images[batch]), labels[batch])
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
    return Digits(fitted.eval(), images[train], labels[train], images[test], labels[test])
