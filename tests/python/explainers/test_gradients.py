"""A module's gradient as a control: true Shapley values, honest errors, and a measured choice."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import nearshap as ns
import reference
from nearshap._explainers import gradients, routing
from nearshap._explainers.model import autograd, devices

METHOD = "sampled gradients"
TABLE = np.random.default_rng(0).normal(size=(14, 8)).astype(np.float32)
X, BACKGROUND = TABLE[:2], TABLE[2:]


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def seeded(make):
    torch.manual_seed(0)
    return make().eval()


def dense(outputs=1, width=8):
    return nn.Sequential(nn.Linear(width, 16), nn.ReLU(inplace=True), nn.Linear(16, outputs))


NETWORKS = {
    "ReLU": dense,
    "saturated": lambda: nn.Sequential(dense(), Of(lambda z: (9 * z).sigmoid())),
    "max pooling": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 8)), nn.MaxPool1d(4), nn.Linear(2, 1), nn.Flatten()
    ),
    "attention": lambda: nn.Sequential(
        nn.Unflatten(1, (2, 4)),
        nn.TransformerEncoderLayer(4, 1, 8, batch_first=True),
        nn.Flatten(),
        nn.Linear(8, 1),
    ),
    "step": lambda: Of(lambda z: (z.sum(1).tanh() + (z[:, :3] > 0).all(1))[:, None]),
    "wrong gradient": lambda: Of(lambda z: (z[:, :4].prod(1) + (z - z.detach()).sum(1))[:, None]),
}


def truth(module, output=0, **options):
    def model(rows):
        return module(torch.tensor(rows, dtype=torch.float32)).detach().numpy()[:, output]

    return reference.shapley(model, X, BACKGROUND, **options)


def assert_near(e, expected):
    assert e.method == METHOD
    assert (np.abs(e.values - expected) <= 4.5 * e.sampling_error + 1e-5).all()
    assert e.sampling_error.max() < 0.05 * np.abs(expected).max()
    assert_allclose(e.values.sum(1) + e.base_values, e.predictions, atol=1e-6)


@pytest.fixture
def always(monkeypatch):
    """Takes the route even for the few players that brute force allows."""
    monkeypatch.setattr(gradients, "_FEWEST_PLAYERS_FOR_EACH_OUTPUT", 0)
    monkeypatch.setattr(gradients, "_LEAST_GAIN", 0)
    monkeypatch.setattr(routing, "_MOST_WITHOUT_GRADIENT", 0)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"budget": 3000}) for name in NETWORKS),
        ("ReLU", {"tol": 0.03}),
        ("saturated", {"tol": 0.03}),
    ],
)
def test_the_values_are_unbiased_and_their_intervals_hold(name, options):
    module = seeded(NETWORKS[name])
    explainer = ns.Explainer(module, BACKGROUND, outputs=0)
    runs = [explainer(X, seed=seed, **options) for seed in range(30)]
    misses = np.array([e.values for e in runs]) - truth(module)
    errors = np.array([e.sampling_error for e in runs])
    assert all(e.method == METHOD and e.converged.all() for e in runs)
    assert np.mean(np.abs(misses) <= 1.96 * errors) > 0.92
    assert np.linalg.norm(errors) < 2 * np.linalg.norm(misses)
    assert np.linalg.norm(misses.mean(0)) < 2 * np.linalg.norm(misses.std(0)) / np.sqrt(30)


@pytest.mark.usefixtures("always")
def test_groups_neighbourhoods_outputs_and_the_background_error():
    module, groups = seeded(lambda: dense(3)), {"first": [0, 1, 2]}
    options = {"groups": groups, "outputs": [2, 0], "weights": np.arange(12.0)}
    near = ns.Neighbourhood(5.0)
    e = ns.Explainer(module, BACKGROUND, **options)(X, neighbourhood=near, budget=60_000)
    exact = ns.Explainer(module, BACKGROUND, method="exact", **options)(X, neighbourhood=near)
    assert_near(e, exact.values)
    assert_allclose(e.base_values, exact.base_values)
    assert_allclose(e.effective_references, exact.effective_references)
    assert_allclose(e.background_error, exact.background_error, rtol=0.25, atol=1e-3)


@pytest.mark.usefixtures("always")
def test_ids_beside_numbers_and_missing_cells_are_explained_without_their_gradient():
    class Tabular(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.dense = nn.Embedding(4, 1), dense(width=6)

        def forward(self, cat, num):
            return (self.embedding(cat).prod(1) * self.dense(num.nan_to_num()))[:, 0]

    module, cat = seeded(Tabular), np.random.default_rng(1).integers(0, 4, (14, 2))
    num = np.where(TABLE[:, :6] > 1.2, np.nan, TABLE[:, :6])
    rows, background = (cat[:2], num[:2]), (cat[2:], num[2:])
    exact = ns.Explainer(module, background, method="exact")(rows)
    assert_near(ns.Explainer(module, background)(rows, budget=100_000), exact.values)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("form", [pd.DataFrame, torch.tensor, np.float64])
def test_a_rows_answer_is_its_own_in_any_container_and_within_its_budget(form):
    module, seen = seeded(dense), []
    together = ns.Explainer(module, BACKGROUND)(X, budget=5000)
    explainer = pickle.loads(pickle.dumps(ns.Explainer(module, form(BACKGROUND), batch_rows=50)))
    with torch.inference_mode():
        assert_allclose(explainer(form(X[1:]), budget=5000).values, together.values[1:], atol=1e-5)
    explainer = ns.Explainer(module, form(BACKGROUND))
    module.register_forward_hook(lambda _, inputs, outputs: seen.append(len(outputs)))
    assert explainer(form(X), budget=5000).model_rows == sum(seen) <= 2 * 5000


@pytest.mark.usefixtures("always")
def test_the_module_is_left_as_it_was_found():
    module = nn.Sequential(nn.BatchNorm1d(8), dense())
    with pytest.warns(ns.NoisyModelWarning, match="training mode"):
        e = ns.Explainer(module, BACKGROUND, outputs=0)(X, budget=60_000)
    assert module.training
    assert not module[0].running_mean.any()
    assert all(parameter.grad is None for parameter in module.parameters())
    assert_near(e, truth(module.eval()))


@pytest.mark.usefixtures("always")
def test_a_column_that_never_differs_gets_exactly_nothing():
    table = TABLE.copy()
    table[:, 3] = 1
    e = ns.Explainer(seeded(dense), table[2:])(table[:2])
    assert not np.any([e.values[:, 3], e.sampling_error[:, 3], e.background_error[:, 3]])
    same = ns.Explainer(seeded(dense), np.ones((6, 8)))(np.ones(8))
    assert not np.any([same.values, same.sampling_error])
    assert ns.Explainer(seeded(dense), table)(table[:0]).shape == (0, 8, 1)


@pytest.mark.usefixtures("always")
def test_what_gradients_cannot_serve_goes_to_the_black_box():
    explainer = ns.Explainer(seeded(dense), BACKGROUND, outputs=0)
    results = [
        explainer(X, budget=100),
        explainer(X, select=2),
        explainer(X, neighbourhood=ns.Neighbourhood(9.0, over="dropped")),
        explainer.sweep(X, [9.0]).marginal,
        explainer.interactions(X).explanation,
        explainer.learn(surrogate=lambda rows: rows[:, 0], budget=2000)(X),
    ]
    assert explainer.route.name == METHOD
    assert METHOD not in {e.method for e in results}


@pytest.mark.usefixtures("always")
def test_a_module_with_no_gradient_stays_a_black_box_and_the_route_says_so():
    for function in (lambda z: torch.from_numpy(z.numpy().prod(1)), lambda z: (z > 0).sum(1)):
        explainer = ns.Explainer(Of(function), BACKGROUND)
        assert explainer(X).method == explainer.route.name == "sampling"
        assert "gave no gradient" in explainer.route.declined[-1]


@pytest.mark.usefixtures("always")
def test_a_failure_on_a_mixed_row_shows_that_row():
    module = Of(lambda z: z.sum(1) / ((z[:, 0] == 9) == (z[:, 1] == 9)))
    with pytest.raises(ValueError, match=r"inf for a mix of explained row 0.*groups="):
        ns.Explainer(module, BACKGROUND)(np.full(8, 9, np.float32))


def test_it_is_chosen_where_it_gains_and_then_does_gain():
    table = np.random.default_rng(0).normal(size=(21, 400)).astype(np.float32)
    steep = seeded(lambda: nn.Sequential(dense(width=400), Of(lambda z: (30 * z).sigmoid())))
    chosen, plain = (ns.Explainer(steep, table[1:], method=m) for m in ("auto", "sampling"))
    assert chosen.route.name == METHOD
    spreads = [
        np.linalg.norm(each(table[:1], seed=0).values - each(table[:1], seed=1).values)
        for each in (chosen, plain)
    ]
    assert spreads[0] < spreads[1] / 2
    linear = ns.Explainer(Of(lambda z: z.sum(1)), table[1:])
    assert "a trial gained a factor of" in linear.route.declined[-1]
    assert "see outputs=" in ns.Explainer(Of(lambda z: z[:, :9].sin()), table).route.declined[-1]


class Bag(nn.Module):
    """Ids that are cast, sliced and given offsets, as tabular networks have them."""

    def __init__(self, width):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5 * width, 3), nn.Linear(3, 1)
        self.offsets = 5 * torch.arange(width - 1)

    def forward(self, rows):
        vectors = self.embedding(rows[:, 1:].long() + self.offsets).sum(1)
        return {"logits": self.head(vectors + self.embedding(rows[:, 0].long())), "loss": None}


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_an_id_gets_the_slope_between_its_two_embeddings(dtype):
    module = seeded(lambda: Bag(6)).requires_grad_(False)
    row, other = torch.tensor([[0, 1, 2, 3, 4, 4], [3, 0, 4, 3, 1, 3]], dtype=dtype)
    kept = torch.rand(20, 6) < 0.5
    batch = torch.where(torch.stack([kept, ~kept], 1).flatten(0, 1), row, other)
    slopes = np.empty((40, 1, 6), np.float32)
    autograd.differentiate(lambda track: module(track(batch)), [slice(None)], [0], slopes)
    changes = module(torch.where(torch.eye(6).bool(), row, other))["logits"]
    changes = (changes - module(other[None])["logits"])[:, 0]
    assert_allclose(slopes[:, 0] * (row - other).numpy(), changes.expand(40, 6), atol=1e-5)


def test_a_module_of_ids_alone_gains_from_its_gradient():
    bag, ids = seeded(lambda: Bag(300)), np.random.default_rng(0).integers(0, 5, (21, 300))
    module = nn.Sequential(bag, Of(lambda out: (out["logits"] / 2).sigmoid()))
    chosen, plain = (ns.Explainer(module, ids[1:], method=m) for m in ("auto", "sampling"))
    own, other = chosen(ids[:1]), plain(ids[:1])
    assert own.method == METHOD
    noise = np.linalg.norm(other.values - plain(ids[:1], seed=1).values)
    assert np.linalg.norm(own.values - chosen(ids[:1], seed=1).values) < noise / 2
    assert np.linalg.norm(own.values - other.values) < noise


@pytest.mark.usefixtures("always")
def test_an_images_patches_are_explained_with_the_gradient_too():
    images = torch.tensor(TABLE.reshape(-1, 1, 2, 4)).repeat(1, 3, 2, 1) * torch.rand(3, 4, 4)
    module = seeded(lambda: nn.Sequential(nn.Flatten(), dense(2, 48), nn.Softmax(1)))
    options = {"baseline": images[2:], "segments": (2, 4), "channel_axis": 0}
    seen = []
    exact = ns.ImageExplainer(lambda z: module(z), **options)(images[:2], budget=10**5, outputs=1)
    module.register_forward_hook(lambda _, inputs, outputs: seen.append(len(outputs)))
    found = ns.ImageExplainer(module, **options)(images[:2], budget=60_000, outputs=1)
    for e, expected in zip(found, exact, strict=True):
        assert not expected.sampling_error.any()
        assert_near(e, expected.values)
    assert sum(e.model_rows for e in found) == sum(seen) < 2 * 60_000
    assert ns.ImageExplainer(module, **options)(images[0], budget=2000)[0].method == "sampling"


@pytest.mark.parametrize("host", [True, False])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_mixed_rows_are_made_where_the_module_is_and_in_its_dtype(monkeypatch, host, dtype):
    module = seeded(lambda: nn.Sequential(nn.Linear(8, 2), Of(lambda z: z.prod(1)))).to(dtype)
    exact = reference.shapley(
        lambda z: module(torch.tensor(z).to(dtype)).detach().double().numpy(), X, BACKGROUND
    )
    made, mix = [], devices.TensorMixer.__call__
    monkeypatch.setattr(devices, "is_host", lambda _: host)
    monkeypatch.setattr(
        devices.TensorMixer, "__call__", lambda *given: made.append(mix(*given)) or made[-1]
    )
    e = ns.Explainer(module, np.float64(BACKGROUND))(np.float64(X))
    assert {batch.dtype for batch in made} == {dtype}
    assert_allclose(e.values, exact, atol=1e-6 if dtype == torch.float32 else 1e-3)


def test_a_module_with_large_activations_gets_smaller_batches():
    module, seen = seeded(lambda: nn.Sequential(nn.Linear(8, 2**14), Of(lambda z: z.amax(1)))), []
    module.register_forward_hook(lambda _, inputs, outputs: seen.append(len(outputs)))
    ns.Explainer(module, BACKGROUND)(X[:1], budget=1000)
    assert 64 < max(seen) <= 128
