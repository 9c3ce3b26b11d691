"""DeepSHAP's values: against Captum, brute force, and other codings of the same function."""

import math

import numpy as np
import pytest

import nearshap as ns
import reference
from nearshap._support.versions import older_than

torch = pytest.importorskip("torch")
from networks import (  # noqa: E402
    Function,
    Residual,
    Text,
    assert_adds_up,
    cnn,
    mlp,
    randn,
    seeded,
    sentences,
    values,
)

nn, F = torch.nn, torch.nn.functional


def signal():
    layers = nn.MaxPool1d(2), nn.Conv1d(2, 4, 3), nn.LeakyReLU(), nn.Flatten(), nn.Linear(12, 3)
    return seeded(nn.Sequential(*layers))


@pytest.mark.filterwarnings("ignore:Setting forward, backward hooks", "ignore:Input Tensor")
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (mlp, (5,)),
        (lambda: mlp(nn.Sigmoid), (5,)),
        (lambda: mlp(nn.Softplus), (5,)),
        (cnn, (2, 10, 10)),
        (signal, (2, 10)),
    ],
)
def test_equals_captums_deeplift_averaged_over_references(make, shape):
    attr = pytest.importorskip("captum.attr")
    module, X, background = make(), randn(3, *shape), randn(6, *shape, seed=1)
    expected = [
        sum(attr.DeepLift(module).attribute(X, r.expand_as(X), target=k) for r in background) / 6
        for k in range(3)
    ]
    expected = torch.stack(expected, -1).detach()
    np.testing.assert_allclose(values(module, X, background), expected, atol=1e-10)


def test_equals_shap_where_two_nonlinear_layers_meet():
    """Captum's own values do not add up there."""
    shap = pytest.importorskip("shap")
    layers = (
        nn.Conv2d(2, 3, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ELU(),
        nn.Flatten(),
        nn.Linear(12, 2),
    )
    module, X, background = (
        seeded(nn.Sequential(*layers)),
        randn(2, 2, 6, 6),
        randn(4, 2, 6, 6, seed=1),
    )
    actual = values(module, X, background)
    np.testing.assert_allclose(
        actual, shap.DeepExplainer(module, background).shap_values(X), atol=1e-10
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "options"),
    [
        ((1, 8, 12), 5, {}),
        ((1, 8, 4), (2, 3), {"padding": (1, 0)}),
        ((1, 4, 4), 3, {"padding": "same"}),
        ((1, 4, 4), 2, {"padding": 2}),
        ((1, 8, 8), 3, {"stride": 2}),
        ((1, 8, 7), 3, {}),
        ((3, 8, 8), 3, {"dilation": 2}),
    ],
)
def test_a_convolution_is_exact(shape, kernel, options):
    module = seeded(nn.Conv2d(shape[0], 2, kernel, **options))
    X, background = randn(2, *shape), randn(3, *shape, seed=1)
    slopes = torch.autograd.functional.jacobian(lambda x: module(x).flatten(), X[0]).movedim(0, -1)
    expected = (X - background.mean(0))[..., None] * slopes
    np.testing.assert_allclose(values(module, X, background), expected, atol=1e-12)


def test_a_linear_model_is_exact():
    module = nn.Linear(12, 1).double()
    module.weight.data[:] = torch.arange(1, 13)
    e = ns.DeepExplainer(module, torch.zeros(3, 12))(torch.ones(12))
    np.testing.assert_array_equal(e.values[0, :, 0], np.arange(1, 13))


W = randn(5, 5, seed=7)
EXACT = {
    "affine": lambda x: (2 - x @ W).flip(1).cumsum(1) / 3,
    "additive": lambda x: (x.sin() + x.abs().sqrt() + (x > 0) + x.floor()) @ W,
    "quadratic": lambda x: ((x @ W) * x).sum(1) + x.var(1),
    "ratios": lambda x: x[:, :2] / (2 + x[:, 2:4].exp()),
    "two players": lambda x: torch.atan2(x[:, 0], x[:, 1]) + (x[:, 2] > x[:, 3]),
    "choice": lambda x: torch.where(x[:, 0] > 0, x[:, 1], x[:, 2] ** 2),
    "lookup": lambda x: x[:, 1:].gather(1, (x[:, :1] > 0).long() * 3),
}


@pytest.mark.parametrize("name", EXACT)
def test_equals_shapley_values_where_no_three_features_interact(name):
    X, background = randn(3, 5), randn(6, 5, seed=1)
    truth = reference.shapley(lambda x: EXACT[name](torch.tensor(x)), X.numpy(), background.numpy())
    np.testing.assert_allclose(values(Function(EXACT[name]), X, background), truth, atol=1e-10)


def test_a_unit_that_does_not_move_passes_on_its_derivative():
    module = Function(lambda x: (x[:, 0] - x[:, 1] + 1).relu() + (x[:, 0] - x[:, 1]).tanh())
    X = torch.tensor([[1.0, 1.0], [1.0, 1.0 + 1e-13]], dtype=torch.float64)
    np.testing.assert_allclose(values(module, X, X[:1] * 0), [[2, -2], [2, -2]], atol=1e-9)


def overwrite(x):
    x[x < 0] = 0
    return x


def through_a_view(x):
    earlier = x[:, 1:]
    x[..., :2].relu_()
    x[..., 2:].clamp_(min=0)
    return torch.cat([x[:, :1], earlier], 1)


def into_a_buffer(x):
    out = torch.empty_like(x)
    for t in range(x.shape[1]):
        out[:, t] = x[:, t].relu()
    return out


def into_out(x):
    return torch.maximum(x, torch.zeros(()), out=torch.zeros(x.shape, dtype=x.dtype))


def softmax_by_hand(x):
    e = (x - x.max(-1, keepdim=True)[0]).exp()
    return e / e.sum(-1).unsqueeze(-1)


def attention_by_hand(x, fill):
    scores = torch.einsum("bqd,bkd->bqk", x, x.sin()) / 2
    return scores.masked_fill(torch.ones(3, 3).triu(1).bool(), fill).softmax(-1).bmm(x)


def centred(x):
    return x - x.mean(-1, keepdim=True)


CODINGS = {
    "relu": [
        F.relu,
        nn.ReLU(inplace=True),
        lambda x: x.clamp(min=0),
        lambda x: x * (x > 0),
        lambda x: (x + x.abs()) / 2,
        lambda x: torch.where(x > 0, x, 0),
        lambda x: x.masked_fill(x < 0, 0),
        lambda x: torch.max(x, x * 0),
        *(overwrite, through_a_view, into_a_buffer, into_out),
    ],
    "silu": [F.silu, lambda x: x * x.sigmoid(), lambda x: x / (1 + (-x).exp())],
    "gelu": [F.gelu, lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))],
    "sigmoid": [
        torch.sigmoid,
        lambda x: torch.stack([x, torch.zeros_like(x)], -1).softmax(-1)[..., 0],
    ],
    "discarded NaN": [lambda x: x.relu().sqrt(), lambda x: torch.where(x > 0, x.sqrt(), 0)],
    "softmax": [
        nn.Softmax(-1),
        lambda x: F.log_softmax(x + 100, 2).exp(),
        lambda x: (x - x.logsumexp(-1, keepdim=True)).exp(),
        lambda x: (x - x.exp().sum(-1, keepdim=True).log()).exp(),
        lambda x: x.transpose(1, 2).softmax(1).transpose(1, 2),
        softmax_by_hand,
    ],
    "layer norm": [
        lambda x: F.layer_norm(x, (4,)),
        lambda x: centred(x) / (x.var(-1, unbiased=False, keepdim=True) + 1e-5).sqrt(),
        lambda x: F.rms_norm(centred(x), (4,), eps=1e-5),
        lambda x: F.group_norm(x, 3),
        F.instance_norm,
    ],
    "normalise": [lambda x: F.normalize(x, dim=2), lambda x: x * (x * x).sum(2, True) ** -0.5],
    "maximum": [
        lambda x: x * x.amax(-1, keepdim=True),
        lambda x: x * F.max_pool1d(x, 4),
        lambda x: x * F.adaptive_max_pool1d(x, 1),
        lambda x: x * F.max_pool3d(x[:, None, None], (1, 1, 4))[:, 0, 0],
        lambda x: x * -(-x).min(2, keepdim=True).values,
    ],
    "attention": [
        lambda x: F.scaled_dot_product_attention(x, x.sin(), x, is_causal=True),
        lambda x: F.scaled_dot_product_attention(x, x.sin(), x, torch.ones(3, 3).tril().bool()),
        lambda x: attention_by_hand(x, -math.inf),
        lambda x: attention_by_hand(x, -1e9),
    ],
}


@pytest.mark.parametrize("name", CODINGS)
def test_equivalent_codings_give_equal_values(name):
    def explain(coding):
        parts = nn.Linear(5, 12), nn.Linear(12, 2)
        module = Function(lambda x, a, b: b(coding(a(x).view(-1, 3, 4)).flatten(1).tanh()), *parts)
        return values(seeded(module), randn(3, 5), randn(4, 5, seed=1))

    first, *others = map(explain, CODINGS[name])
    for i, other in enumerate(others, 1):
        np.testing.assert_allclose(other, first, atol=1e-7, err_msg=f"coding {i}")


def test_in_place_residual_blocks_equal_plain_ones():
    def plain(x, m):
        x = m.stem(x)
        out = F.relu(x + m.bn2(m.conv2(F.relu(m.bn1(m.conv1(x))))))
        return m.fc(out.mean((2, 3)))

    module, X, background = seeded(Residual()), randn(2, 2, 9, 9), randn(5, 2, 9, 9, seed=1)
    expected = values(Function(plain, module), X, background)
    np.testing.assert_allclose(values(module, X, background), expected, atol=1e-12)


ACTIVATIONS = """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid
Mish PReLU ReLU6 RReLU SELU SiLU Softplus Softshrink Softsign Tanhshrink Softmax2d"""
LAYERS = {
    **{name: getattr(nn, name) for name in ACTIVATIONS.split()},
    "overlapping pools": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "adaptive pools": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.AdaptiveMaxPool2d(3)),
    "transposed": lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
    "same padding": lambda: nn.Conv2d(4, 2, 3, padding="same", dilation=2, padding_mode="reflect"),
    "circular": lambda: nn.Conv2d(4, 4, 3, 2, 1, groups=4, padding_mode="circular"),
    "3-d": lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 2), nn.AvgPool3d(2)),
    "bilinear": lambda: nn.Upsample(scale_factor=1.5, mode="bilinear"),
    "nearest": lambda: nn.Sequential(nn.PixelShuffle(2), nn.Upsample(scale_factor=2)),
    "patches": lambda: nn.Sequential(nn.ZeroPad2d(1), nn.Unfold(2)),
    "response norm": lambda: nn.LocalResponseNorm(2, alpha=1),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "running norm": lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)),
    "gates": lambda: Function(lambda x: x * x.std((2, 3), keepdim=True).sigmoid()),
    "cosines": lambda: Function(lambda x: F.cosine_similarity(x, x.roll(1, 2))),
    "products": lambda: Function(lambda x: x.prod(1) + torch.lerp(x[:, 0], x[:, 1], x[:, 2])),
    "bounds": lambda: Function(lambda x: x[:, 0].clamp(x[:, 1], x[:, 1] + 1)),
    "winners": lambda: Function(lambda x: x.cos().gather(1, x.argmax(1, keepdim=True))),
    "fixed indices": lambda: Function(lambda x: x[:, [2, 0, 2], ::2].repeat(1, 2, 1, 1).tril()),
    "bilinear form": lambda: Function(lambda x, form: form(x, x.sin()), nn.Bilinear(6, 6, 2)),
    "mixing": lambda: Function(lambda x: randn(2, 6) @ x @ randn(6)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_add_up_and_tend_to_the_gradient(name):
    module = seeded(Function(lambda x, f: f(x * 2).flatten(1).sin().sum(1), LAYERS[name]()))
    X = randn(2, 4, 6, 6)
    values(module, X, randn(3, 4, 6, 6, seed=1))
    x, step = X[:1].clone().requires_grad_(), 1e-6 * randn(1, 4, 6, 6, seed=2).sign()
    (gradient,) = torch.autograd.grad(module(x).sum(), x)
    slopes = values(module, X[:1], X[:1] - step) / step.numpy()
    np.testing.assert_allclose(slopes, gradient, atol=1e-3 * gradient.abs().max())


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        lambda: nn.LSTM(3, 5, batch_first=True, proj_size=4, bias=False),
        lambda: nn.GRU(3, 4, 2, batch_first=True, dropout=0.5),
        lambda: nn.RNN(3, 4, batch_first=True),
    ],
)
def test_recurrent_layers_add_up_and_ignore_the_future(layer):
    module = seeded(Function(lambda x, rnn: rnn(x)[0][:, 2], layer()))
    result = values(module, randn(2, 5, 3), randn(4, 5, 3, seed=1))
    assert result[:, :3].all()
    assert result[:, 3:].any() == module.parts[0].bidirectional


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_recurrent_layer_equals_a_loop_over_its_cell(kind):
    def loop(x, cell):
        state = None
        for step in x.unbind(1):
            state = cell(step, state)
        return state[0] if kind == "LSTM" else state

    whole = seeded(Function(lambda x, rnn: rnn(x.transpose(0, 1))[0][-1], getattr(nn, kind)(3, 4)))
    looped = seeded(Function(loop, getattr(nn, kind + "Cell")(3, 4)))
    X, background = randn(2, 5, 3), randn(4, 5, 3, seed=1)
    np.testing.assert_allclose(values(whole, X, background), values(looped, X, background), 1e-8)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_a_transformer_encoder_adds_up_over_ids_and_masks(options):
    module, X, background = seeded(Text(**options)), sentences(3), sentences(5, seed=1)
    background[:, 0] = X[:, 0] = 1
    by_token = values(module, X, background)
    assert by_token.shape == (3, 6, 2)
    assert not by_token[:, 0].any()
    apart = values(module, (X, X != 0), (background, background != 0))
    np.testing.assert_allclose(apart[:, :6] + apart[:, 6:], by_token, atol=1e-9)
    e = ns.DeepExplainer(module.float(), background)(X)
    assert_adds_up(e, module, X, background, 1e-5)
    np.testing.assert_allclose(e.values, by_token, atol=1e-4)  # a slope keeps eps ** (2 / 3)


def test_an_id_gets_the_sum_over_its_embedding():
    table, rest = seeded(nn.Embedding(20, 5)), nn.Sequential(mlp(), nn.Flatten(), nn.Softmax(1))
    X, background = sentences(3), sentences(4, seed=1)
    expected = values(rest, table(X).detach(), table(background).detach()).sum(2)
    for coding in (
        table,
        Function(lambda ids, t: t.weight[ids - 20], table),
        Function(lambda ids, t: F.one_hot(ids, 20).double() @ t.weight, table),
        Function(lambda ids, t: t.weight.index_select(0, ids.ravel()).view(-1, 6, 5), table),
    ):
        actual = values(nn.Sequential(coding, rest), X, background)
        np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("fused", [True, False])
def test_queries_with_every_key_masked_keep_values_in_proportion(fused):
    if fused and older_than("torch", "2.5"):
        pytest.skip("this PyTorch's own attention gives NaN there")

    def attend(x, keep):
        mask = keep[:, None] & torch.ones(4, 4).tril().bool()
        if fused:
            return F.scaled_dot_product_attention(x, x, x, mask).sum(2)
        return ((x @ x.mT + ~mask * torch.finfo(x.dtype).min).softmax(-1) @ x).sum(2)

    keep = torch.arange(4) >= torch.tensor([[0], [2], [1]])
    X, background = (randn(3, 4, 2).float(), keep), (randn(3, 4, 2, seed=1).float(), keep)
    e = ns.DeepExplainer(Function(attend), background)(X)
    assert_adds_up(e, Function(attend), X, background, 1e-5)
    assert np.abs(e.values).max() < 5


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.AdaptiveMaxPool2d(2)])
@pytest.mark.parametrize("relu", [nn.Identity(), nn.ReLU(inplace=True)], ids=repr)
@pytest.mark.parametrize(
    "options",
    [{}, {"stride": (2, 1), "padding": (0, 3)}, {"stride": 2, "padding": 1}, {"dilation": 2}],
    ids=str,
)
def test_fused_pooling_gives_what_the_separate_rules_give(pool, relu, options, monkeypatch):
    norm = nn.BatchNorm2d(5)
    norm.running_var = torch.linspace(0.5, 2, 5)
    layers = nn.Conv2d(3, 5, (3, 2), **options), norm, relu, pool, nn.Conv2d(5, 2, 1)
    module = seeded(nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten())).float()
    X, background = randn(3, 3, 11, 8).float(), randn(4, 3, 11, 8, seed=1).float()
    background[0, :, :6] = X[0, :, :6]  # so that some windows do not move
    explainer = ns.DeepExplainer(module, background)
    (traced,) = explainer._game.traces.values()
    kinds = [type(step).__name__ for step in traced.program.steps]
    assert kinds.count("PooledConvolution") == (1 if "dilation" in options else 2)
    found = explainer(X).values
    monkeypatch.setattr("nearshap._explainers.deep.trace.fused", lambda steps, *_: steps)
    expected = ns.DeepExplainer(module, background)(X).values
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
