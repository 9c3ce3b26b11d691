"""Figures 4b, 5 and 6: Smoothed and Neighbourhood SHAP for models of one feature."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import norm

import nearshap as ns
from benchmarks.helpers.measure import print_table
from benchmarks.paper.run import Array, Run

SMOOTHING = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
MEASURING = (0.5, 1.0, 2.0, 4.0)
NEIGHBOURHOODS = (0.1, 0.5, 1.0, 2.0, 20.0)
_MIXTURE = norm([-2, 0.4], np.sqrt([0.6, 1]))


def identity(X: Array) -> Array:
    return X[:, 0]


def mixture_cdf(X: Array) -> Array:
    """Figure 6b's model as its caption names it, with 0.6 as a variance."""
    return np.asarray(_MIXTURE.cdf(X).mean(1))


def mixture_density(X: Array) -> Array:
    """The same mixture's density, which falls at -1 as the caption says that the model does."""
    return np.asarray(_MIXTURE.pdf(X).mean(1))


def _smoothed(e: ns.Explanation, bandwidth: float) -> ns.Explanation:
    smoother = ns.Smoother(e, neighbourhood=ns.Neighbourhood(bandwidth, scale=None))
    return smoother(e.data, predictions=e.predictions)


def smoothing_errors(rows: int, seed: int = 0) -> dict[str, Array]:
    """Mean squared errors for f(x) = x, whose true value is x: unsmoothed, then at `SMOOTHING`."""
    rng = np.random.default_rng(seed)
    X, backgrounds = rng.normal(size=(rows, 1)), rng.normal(size=(rows, 100, 1))
    each = (ns.Explainer(identity, b)(x) for x, b in zip(X, backgrounds, strict=True))
    own = ns.concat(replace(e, background_fingerprint=None, model_fingerprint=None) for e in each)
    shared = [ns.Explainer(identity, background)(X) for background in backgrounds[:20]]

    def errors(e: ns.Explanation, offset: bool) -> Array:
        values = [e.values[:, 0]]
        for smoothed in (_smoothed(e, width) for width in SMOOTHING):
            values.append(smoothed.values[:, 0] + offset * np.asarray(smoothed.offset))
        return np.asarray(((np.array(values) - X[:, 0]) ** 2).mean(1))

    return {
        "own backgrounds, plus offset": errors(own, True),
        "own backgrounds": errors(own, False),
        "one background, plus offset": np.mean([errors(e, True) for e in shared], axis=0),
    }


def noisy_measurements(rows: int, seed: int = 0) -> tuple[Array, Array]:
    """True cells x', and the values of x = x' + ε: unsmoothed, then at `MEASURING`."""
    rng = np.random.default_rng(seed)
    true, noise = rng.normal(size=(2, 2, rows, 1))
    X, background = true + noise
    e = ns.Explainer(identity, background)(X)
    values = [e.values, *(_smoothed(e, width).values for width in MEASURING)]
    return true[0, :, 0], np.array(values)[..., 0]


def curves(model: Callable[[Array], Array], x: Array, references: int, seed: int = 0) -> Array:
    """Values at each of `x`: at `NEIGHBOURHOODS`, then marginal."""
    background = np.random.default_rng(seed).normal(size=(references, 1))
    sweep = ns.Explainer(model, background).sweep(x[:, np.newaxis], NEIGHBOURHOODS, scale=None)
    return np.array([e.values[:, 0] for e in (*sweep, sweep.marginal)])


def _labels(bandwidths: Sequence[float]) -> list[str]:
    return [f"σ = {width:g}" for width in bandwidths]


def _smoothing(run: Run) -> None:
    errors = smoothing_errors(run.size(1000, 30))
    true, values = noisy_measurements(run.size(1000, 30))
    labels = ["SHAP", *_labels(MEASURING)]
    with run.picture("smoothing", 1, 2, (4.4, 3.0)) as (left, right):
        for name, each in errors.items():
            left.loglog(SMOOTHING, each[1:], "o-", markersize=3, label=name)
        left.set(title="Figure 4b", xlabel="bandwidth", ylabel="mean squared error")
        left.legend()
        for k in (0, 1 + MEASURING.index(2.0)):
            right.scatter(true, values[k], s=4, label=labels[k])
        right.axline((0, 0), slope=1, color="black", linewidth=0.8, label="value of the true cell")
        right.set(title="Figure 5", xlabel="true cell $x'$", ylabel="attribution")
        right.legend()
    print_table(
        "Figure 4b: mean squared error",
        ["Anchors", "SHAP", *_labels(SMOOTHING)],
        [(name, *each) for name, each in errors.items()],
    )
    print_table("Figure 5: mean squared error", labels, [((values - true) ** 2).mean(1).tolist()])


def _neighbourhoods(run: Run) -> None:
    count = run.size(1000, 30)
    x = np.sort([-1, *np.random.default_rng(1).normal(size=count)])
    models = {"f(x) = x": identity, "mixture CDF": mixture_cdf, "mixture density": mixture_density}
    results = {name: curves(model, x, count) for name, model in models.items()}
    with run.picture("neighbourhoods", 1, 3, (3.3, 2.8)) as axes:
        for ax, (name, values) in zip(axes, results.items(), strict=True):
            ax.plot(x, values[:-1].T, label=_labels(NEIGHBOURHOODS))
            ax.plot(x, values[-1], "k--", linewidth=0.8, label="SHAP")
            ax.set(title=name, xlabel="x", ylabel="attribution")
        axes[0].legend()
    print_table(
        "Figure 6: values at x = -1",
        ["Model", *_labels(NEIGHBOURHOODS), "SHAP"],
        [(name, *values[:, np.searchsorted(x, -1)]) for name, values in results.items()],
    )


def main(run: Run) -> None:
    _smoothing(run)
    _neighbourhoods(run)
