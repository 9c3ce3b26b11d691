"""A PyTorch module that is a chain of dense layers is evaluated in the core."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn import functional

import nearshap as ns
import reference

TABLE = np.random.default_rng(0).normal(size=(14, 6)).astype(np.float32)
X, BACKGROUND = TABLE[:2], TABLE[2:]


class Written(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(6, 20), nn.Linear(20, 6), nn.Linear(6, 3, bias=False)
        self.norm, self.function = nn.BatchNorm1d(20), forward
        self.norm(3 * torch.randn(50, 20) + 1)

    def forward(self, rows):
        return self.function(self, rows)


def written(forward):
    torch.manual_seed(0)
    return Written(forward).eval()


def assert_right(module, route):
    def model(rows):
        outputs = module(torch.tensor(rows, dtype=torch.float32)).detach().numpy()
        return outputs.reshape(len(rows), -1)[:, 0]

    explainer = ns.Explainer(module, BACKGROUND, outputs=0)
    assert explainer.route.name == route
    assert_allclose(explainer(X).values, reference.shapley(model, X, BACKGROUND), atol=3e-6)
    return explainer


ACTIVATIONS = [nn.ReLU(True), nn.Tanh(), nn.Sigmoid(), nn.LeakyReLU(), nn.ELU(), nn.GELU()]


@pytest.mark.parametrize("activation", [*ACTIVATIONS, nn.SiLU(True)], ids=str)
def test_each_activation_beside_another(activation):
    module = written(lambda m, z: m.c(m.b(activation(4 * m.a(z))).relu()))
    assert_right(module, "sampled network")


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, z: m.b(m.norm(m.a(z)).relu()).softmax(-1),
        lambda m, z: m.b(functional.dropout(m.norm(m.a(z).tanh()), training=m.training)),
        lambda m, z: m.c(m.b(m.a((z.view(len(z), -1) - torch.arange(6)) / 3).relu())).sigmoid(),
        lambda m, z: functional.log_softmax(m.b(m.a(z.float()).relu_()), dim=1)[:, 2:4],
        lambda m, z: 1 - m.b(m.a(z.mul_(2)).relu())[..., 1:],
    ],
)
def test_layers_as_people_write_them(forward):
    assert_right(written(forward), "sampled network")


def test_a_module_with_no_activation_is_linear():
    assert_right(written(lambda m, z: m.b(m.norm(m.a(z)))), "linear")


@pytest.mark.parametrize(
    ("forward", "why"),
    [
        (lambda m, z: m.c(z + m.b(m.a(z).relu())), "branch"),
        (lambda m, z: m.b(functional.leaky_relu(m.a(z), 0.2)), "leaky_relu"),
        (lambda m, z: m.b(functional.gelu(m.a(z), approximate="tanh")), "gelu"),
        (lambda m, z: m.b(m.a(z).relu()) * (1 if z.max() < 99 else 2), "branch"),
        (lambda m, z: m.b(m.a(z).softmax(1)), "softmax where"),
        (lambda m, z: m.b(m.a(z.relu())), "does not begin"),
        (lambda m, z: m.b(torch.div(torch.ones(20), m.a(z).sigmoid())), "div"),
        (lambda m, z: (m.b(m.a(z).relu()), z.sum(1))[0].exp(), "branch"),
    ],
)
def test_any_other_module_is_called_and_the_route_says_why(forward, why):
    assert why in assert_right(written(forward), "sampling").route.declined[0]


def test_frames_images_and_files_give_the_same(tmp_path):
    module = written(lambda m, z: m.c(m.b(m.a(2 * z.flatten(1)).relu()).tanh()))
    explainer = ns.Explainer(module, pd.DataFrame(np.float64(BACKGROUND)).add_prefix("c"))
    rows = pd.DataFrame(X).add_prefix("c")
    values = explainer(rows.iloc[:, ::-1]).values
    images = ns.Explainer(module, torch.tensor(BACKGROUND).view(-1, 2, 3))(X.reshape(-1, 2, 3))
    assert_allclose(images.values.reshape(values.shape), values, atol=1e-6)
    explainer.save(tmp_path / "file")
    assert_allclose(ns.Explainer.load(tmp_path / "file")(rows).values, values, atol=1e-6)


def test_a_module_that_was_trained_further_is_refused():
    module = written(lambda m, z: m.b(m.a(z).relu()))
    explainer = ns.Explainer(module, BACKGROUND)
    with torch.no_grad():
        module.a.weight.mul_(2)
    with pytest.raises(ValueError, match="changed"):
        explainer(X)
