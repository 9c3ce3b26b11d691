"""A learnt explainer gives the true values with less error, under every option of a call."""

import pickle
from functools import cache

import dask.array as da
import numpy as np
import pytest

import nearshap as ns
from budgets import most_model_rows
from reference import interacting, shapley

KINDS = ("trees", "network", "own model")
RNG = np.random.default_rng(0)
BACKGROUND, X = RNG.normal(size=(300, 6)), RNG.normal(size=(40, 6))
WEIGHTS = RNG.uniform(0.2, 2, len(BACKGROUND))


def model(rows):
    """Has a five-way interaction, and only + and *, so that batches do not change its rounding."""
    a, b, c, d, e, f = np.clip(rows, -1.5, 1.5).T
    return 2 * a * b + c * (d > 0) * 3 + b * e * f / 2 + a * b * c * d * e / 4


def rough_copy(rows):
    return model(rows) / 2 + rows[:, 0] * rows[:, 2] * rows[:, 3] / 10


def choice(kind):
    return rough_copy if kind == "own model" else kind


@cache
def plain():
    return ns.Explainer(model, BACKGROUND, weights=WEIGHTS)


@cache
def learnt(kind):
    return plain().learn(budget=12_000, surrogate=choice(kind))


@cache
def truth(**options):
    return shapley(model, X, BACKGROUND, weights=WEIGHTS, **options)


def error(e, true):
    return np.linalg.norm(e.values - true)


def assert_honest(e, true):
    """The reported errors have the size of the real ones."""
    assert 0.5 < error(e, true) / np.linalg.norm(e.sampling_error) < 1.5


@pytest.mark.parametrize("kind", KINDS)
def test_the_error_falls_by_about_the_reported_gain(kind):
    fast = learnt(kind)
    e, before = fast(X, budget=200), plain()(X, budget=200)
    assert fast.surrogate.kind == kind
    assert e.method == "learnt"
    assert e.model_rows <= most_model_rows(200, len(X))
    assert fast.surrogate.gain > 3
    assert 1 / 2.5 < (error(before, truth()) / error(e, truth())) ** 2 / fast.surrogate.gain < 2.5
    assert_honest(e, truth())
    np.testing.assert_array_equal(e.predictions, before.predictions)
    np.testing.assert_allclose(e.base_values, before.base_values, atol=1e-12)
    np.testing.assert_allclose(e.values.sum(1), e.predictions - e.base_values, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_the_mean_over_seeds_is_the_truth(kind):
    draws = np.array([learnt(kind)(X[:3], budget=400, seed=seed).values for seed in range(40)])
    z = (draws.mean(0) - truth()[:3]) / (draws.std(0, ddof=1) / np.sqrt(len(draws)))
    assert np.abs(z).max() < 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_that_is_exact_stays_exact_with_the_models_own_background_error(kind):
    e, before = learnt(kind)(X[:2]), plain()(X[:2])
    np.testing.assert_allclose(e.values, truth()[:2], atol=1e-10)
    assert not e.sampling_error.any()
    np.testing.assert_allclose(e.background_error, before.background_error, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_the_background_error_is_that_of_the_model_and_not_of_what_is_left(kind):
    ratio = learnt(kind)(X, budget=600).background_error / plain()(X, budget=600).background_error
    assert 0.8 < np.median(ratio) < 1.2


@pytest.mark.parametrize("kind", KINDS)
def test_neighbourhoods_and_sweeps_gain_too(kind):
    near, local = ns.Neighbourhood(3.0), truth(bandwidth=3.0)
    e = learnt(kind)(X, neighbourhood=near, budget=300)
    assert error(e, local) < 0.7 * error(plain()(X, neighbourhood=near, budget=300), local)
    assert_honest(e, local)
    sweep = learnt(kind).sweep(X, [3.0], budget=300)
    assert_honest(sweep.marginal, truth())
    assert_honest(sweep[0], local)
    assert_honest(sweep.anti(0), truth() - local)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_over_the_dropped_columns_are_honoured(kind):
    near, true = ns.Neighbourhood(3.0, over="dropped"), truth(bandwidth=3.0, over="dropped")
    e, before = (each(X[:12], neighbourhood=near, budget=320) for each in (learnt(kind), plain()))
    assert error(e, true[:12]) < 0.75 * error(before, true[:12])
    assert_honest(e, true[:12])


def probability(rows):
    return 1 / (1 + np.exp(-model(rows)))


@pytest.mark.parametrize(
    "surrogate", ["trees", "network", lambda rows: probability(rows * 0.9)], ids=KINDS
)
def test_the_logit_link_gains_too(surrogate):
    explainer = ns.Explainer(probability, BACKGROUND, link="logit")
    true = shapley(probability, X[:16], BACKGROUND, link="logit")
    fast = explainer.learn(budget=12_000, surrogate=surrogate)
    # One seed's ratio of real to reported errors varies by a sixth.
    seeds, true = range(4), np.tile(true, (4, 1))
    e, before = (
        ns.concat(each(X[:16], budget=600, seed=seed) for seed in seeds)
        for each in (fast, explainer)
    )
    assert error(e, true) < 0.75 * error(before, true)
    assert_honest(e, true)
    np.testing.assert_allclose(e.values.sum(1), true.sum(1), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tolerance_is_judged_on_the_whole_values_and_met_sooner(kind):
    e = learnt(kind)(X[:12], tol=0.03)
    assert e.converged.all()
    assert (e.sampling_error.max(1) <= 0.03 * np.abs(e.values).max(1)).all()
    assert e.model_rows < 0.8 * plain()(X[:12], tol=0.03).model_rows


def test_selection_acts_on_the_whole_values():
    whole, two = (learnt("trees")(X, budget=300, select=select) for select in (None, 2))
    largest = np.argsort(-np.abs(whole.values), axis=1)[:, :2]
    assert (np.count_nonzero(two.values, axis=1) == 2).all()
    assert np.take_along_axis(two.values, largest, axis=1).all()
    np.testing.assert_allclose(two.values.sum(1), whole.values.sum(1), atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_depends_on_no_batch_thread_count_or_pickling(kind):
    e = learnt(kind)(X, budget=200, seed=4)
    again = ns.Explainer(model, BACKGROUND, weights=WEIGHTS, threads=1, batch_rows=999)
    again = again.learn(budget=12_000, surrogate=choice(kind))
    for other in (learnt(kind), again, pickle.loads(pickle.dumps(learnt(kind)))):
        alone = other(X[[7, 3]], budget=200, seed=4)
        np.testing.assert_array_equal(alone.values, e.values[[7, 3]])
        np.testing.assert_array_equal(alone.sampling_error, e.sampling_error[[7, 3]])
    assert learnt(kind)(X[:0]).values.shape == (0, 6)


def test_dask_workers_give_the_same_values():
    lazy = ns.distributed.explain_dask(
        learnt("network"), da.from_array(X, chunks=(15, 6)), options={"budget": 200}
    )
    values = lazy.compute().filter(regex="^value_")
    np.testing.assert_array_equal(values, learnt("network")(X, budget=200).values)


def test_a_useless_surrogate_does_no_harm():
    fast = plain().learn(surrogate=lambda rows: 50 * np.sin(9 * rows.prod(1)))
    assert fast.surrogate.gain < 1.1
    assert error(fast(X, budget=200), truth()) < 1.15 * error(plain()(X, budget=200), truth())


def test_rows_on_which_the_surrogate_fails_do_without_it():
    def wild_far_out(rows):
        return model(rows) + 100 * (rows[:, 0] > 8) * rows[:, 1:4].prod(1)

    far = X + np.eye(6)[0] * 20
    true = shapley(model, far, BACKGROUND, weights=WEIGHTS)
    e = plain().learn(surrogate=wild_far_out)(far, budget=300)
    assert error(e, true) < 1.4 * error(plain()(far, budget=300), true)


def classes(rows, count):
    scores = np.exp(
        np.column_stack([rows[:, 0] * 2, interacting(rows) / 3, rows[:, 3] - rows[:, 5]])
    )
    return scores[:, :count] / scores[:, :count].sum(1, keepdims=True)


@pytest.mark.parametrize("kind", ["trees", "network"])
@pytest.mark.parametrize(
    "outputs",
    [
        lambda rows: classes(rows, 2),
        lambda rows: classes(rows, 3),
        lambda rows: np.column_stack([1e9 * model(rows), 1e-9 * model(-rows), 0 * rows[:, 0] + 4]),
    ],
    ids=["two classes", "three classes", "unlike units"],
)
def test_every_output_gains_and_groups_play_as_one(kind, outputs):
    explainer = ns.Explainer(outputs, BACKGROUND, groups={"ends": [0, 5]})
    true = shapley(outputs, X, BACKGROUND, players=[[0, 5], [1], [2], [3], [4]])
    e, before = (
        each(X, budget=150) for each in (explainer.learn(budget=12_000, surrogate=kind), explainer)
    )
    after, before = (np.linalg.norm(each.values - true, axis=(0, 1)) for each in (e, before))
    assert (after <= 0.85 * before + 1e-14 * np.abs(outputs(X)).max(0)).all()
    assert_honest(e, true)


@pytest.mark.parametrize("kind", KINDS)
def test_interactions_gain_too(kind):
    true = plain().interactions(X, features=[3, 0, 1], budget=10**6)
    assert not true.sampling_error.any()
    i, before = (e.interactions(X, features=[3, 0, 1], budget=900) for e in (learnt(kind), plain()))
    assert error(i, true.values) < 0.75 * error(before, true.values)
    assert_honest(i, true.values)
    assert_honest(i.explanation, truth()[:, [3, 0, 1]])
