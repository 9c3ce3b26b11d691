"""Whatever the callable does, the answer is right or the error says why."""

import _thread
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import nearshap as ns
import reference
from budgets import most_model_rows
from reference import interacting


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def total(rows):
    return rows.sum(1)


@pytest.mark.parametrize("method", ["auto", "exact", "sampling", "kernel"])
def test_no_feature_of_a_linear_model_is_zeroed(method):
    slopes = np.arange(1.0, 13)
    budget = None if method == "exact" else 200
    explainer = ns.Explainer(lambda rows: rows @ slopes, np.zeros((1, 12)), method=method)
    np.testing.assert_allclose(explainer(np.ones(12), budget=budget).values[0], slopes)


def test_an_integer_background_does_not_round_the_row():
    e = ns.Explainer(total, np.zeros((4, 3), int))([0.9, 0.1, 0.5])
    np.testing.assert_allclose(e.values, [[0.9, 0.1, 0.5]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint16])
def test_the_model_gets_the_dtype_that_it_was_given(dtype):
    def model(rows):
        seen.add(rows.dtype)
        return interacting(rows.astype(float))

    seen, data = set(), np.random.default_rng(0).integers(0, 3, size=(12, 6))
    e = ns.Explainer(model, data[2:].astype(dtype))(data[:2].astype(dtype))
    assert seen == {np.dtype(dtype)}
    expected = reference.shapley(interacting, data[:2], data[2:])
    np.testing.assert_allclose(e.values, expected, atol=1e-12)


def test_a_small_change_in_a_large_feature_gets_its_credit():
    e = ns.Explainer(total, np.array([[1.7e9, 0.0]]))([1.7e9 + 1000, 1.0])
    np.testing.assert_allclose(e.values, [[1000, 1]])


def test_every_reference_of_a_huge_background_counts_in_flat_memory():
    background, X, slopes = normal(0, 21_654, 345), normal(1, 20, 345), normal(2, 345)
    explainer = ns.Explainer(lambda rows: rows @ slopes, background)
    tracemalloc.start()
    e = explainer(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(e.values, slopes * (X - background.mean(0)), atol=1e-7)
    assert peak < background.nbytes


@pytest.mark.parametrize("method", ["auto", "kernel", "exact"])
def test_too_small_a_budget_is_told_the_smallest_that_works(method):
    explainer, x = ns.Explainer(interacting, normal(0, 5, 9), method=method), normal(1, 9)
    with pytest.raises(ValueError, match="smallest budget that works is") as refusal:
        explainer(x, budget=3)
    smallest = int(str(refusal.value).split()[-1])
    assert explainer(x, budget=smallest).model_rows <= most_model_rows(smallest)
    with pytest.raises(ValueError, match="too small"):
        explainer(x, budget=smallest - 1)


def test_limits_are_refused_with_the_way_out_before_any_model_call():
    def model(rows):
        calls.append(len(rows))
        return total(rows)

    calls = []
    with pytest.raises(ValueError, match=r"100,000 features.*groups="):
        ns.Explainer(model, np.zeros((1, 100_001)))
    exact = ns.Explainer(model, np.zeros((2, 25)), method="exact")
    with pytest.raises(ValueError, match=r"24 differing features.*method='auto'"):
        exact(np.ones(25))
    with pytest.raises(ValueError, match="budget must be at most"):
        exact(np.ones(25), budget=10**11)
    assert calls == [8, 2, 8]
    np.testing.assert_allclose(exact(np.arange(25) < 3).values[0], np.arange(25) < 3, atol=1e-12)


def test_the_logit_link_clips_certainty_once_and_says_so():
    explainer = ns.Explainer(lambda rows: rows[:, 0] > 0, np.zeros((3, 2)), link="logit")
    with pytest.warns(ns.ClippedProbabilityWarning, match=r"clipped \d+ prob.* 1 of 1") as caught:
        e = explainer([1.0, 1.0])
    assert len(caught) == 1
    np.testing.assert_allclose(e.values, [[2 * np.log(1e12), 0]], atol=1e-3)


def test_the_logit_link_refuses_scores():
    with pytest.raises(ValueError, match=r"needs probabilities.*background row 1"):
        ns.Explainer(total, np.array([[0.1, 0.2], [2, 1]]), link="logit")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y, bad: np.where(bad, np.nan, y), r"NaN for a mix of explained row 2"),
        (lambda y, bad: np.where(bad, np.inf, y), r"inf for a mix of explained row 2"),
        (lambda y, bad: y[1:], r"returned shape .* explained row"),
        (lambda y, bad: np.c_[y, y], r"explained row.*earlier calls imply"),
        (lambda y, bad: np.where(bad, "yes", "no"), r"text labels .* explained row"),
        (lambda y, bad: None, r"explained row"),
    ],
)
def test_a_bad_output_names_the_explained_row_and_the_cause(spoil, message):
    def model(rows):
        bad = (rows[:, 0] == 3) & (rows[:, 1] == 0)
        return spoil(total(rows), bad) if bad.any() else total(rows)

    X = np.arange(1.0, 5)[:, None] * np.ones(3)
    with pytest.raises((ValueError, TypeError), match=message):
        ns.Explainer(model, np.zeros((2, 3)))(X)


@pytest.mark.parametrize(
    "wrap",
    [list, pd.Series, pl.Series, pd.DataFrame, lambda y: torch.tensor(y, requires_grad=True)],
)
def test_outputs_come_in_any_container(wrap):
    X, background = normal(0, 2, 5), normal(1, 4, 5)
    e = ns.Explainer(lambda rows: wrap(interacting(rows)), background)(X)
    expected = reference.shapley(interacting, X, background)
    np.testing.assert_allclose(e.values.reshape(2, 5), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("container", "keep"),
    [
        (np.asarray, lambda rows: rows),
        (np.asarray, lambda rows: rows[1:, ::2]),
        (np.asarray, memoryview),
        (pd.DataFrame, lambda rows: rows),
        (pl.DataFrame, lambda rows: rows[:, 1]),
    ],
)
def test_a_batch_that_the_model_keeps_is_never_written_again(container, keep):
    def model(rows):
        calls.append(len(rows))
        if len(calls) % 3 == 0:
            kept.append((keep(rows), np.array(keep(rows))))
        return total(np.asarray(rows))

    calls, kept = [], []
    ns.Explainer(model, container(normal(0, 9, 5)), batch_rows=40)(container(normal(1, 4, 5)))
    assert len(kept) > 5
    for view, copy in kept:
        np.testing.assert_array_equal(view, copy)


@pytest.mark.parametrize("kind", [ns.Explainer, ns.Lime, ns.LocalLinear])
def test_a_model_gets_tensors_if_the_background_is_one(kind):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 2))
    X, background = normal(0, 3, 4).astype("float32"), normal(1, 30, 4).astype("float32")
    expected = kind(lambda rows: module(torch.from_numpy(rows)), background)(X)
    explainer = pickle.loads(pickle.dumps(kind(module, torch.from_numpy(background))))
    np.testing.assert_allclose(explainer(torch.from_numpy(X)).values, expected.values, atol=1e-6)


@pytest.mark.parametrize("method", ["sampling", "kernel"])
def test_outputs_whose_errors_overflow_are_refused(method):
    X, background = normal(0, 2, 9), normal(1, 10, 9)

    def explain(factor):
        explainer = ns.Explainer(lambda rows: factor * interacting(rows), background, method=method)
        return explainer(X, budget=1_000)

    np.testing.assert_allclose(explain(2.0**300).values, 2.0**300 * explain(1).values)
    with pytest.raises(ValueError, match=r"so large.*rescale"):
        explain(1e300)


def test_a_model_may_overwrite_its_input_and_reuse_its_output():
    def model(rows):
        buffer[: len(rows)] = interacting(rows)
        rows[:] = np.nan
        return buffer[: len(rows)]

    buffer, X, background = np.empty(7), normal(0, 3, 5), normal(1, 9, 5)
    expected = reference.shapley(interacting, X, background)
    e = ns.Explainer(model, background, batch_rows=7)(X)
    np.testing.assert_allclose(e.values, expected, atol=1e-12)
    np.testing.assert_array_equal(X, normal(0, 3, 5))
    np.testing.assert_array_equal(background, normal(1, 9, 5))


@pytest.mark.parametrize(("model", "outputs"), [(total, ()), (lambda rows: rows[:, :2], (2,))])
def test_no_rows_give_an_empty_result(model, outputs):
    e = ns.Explainer(model, normal(0, 4, 3))(np.empty((0, 3)))
    assert e.values.shape == e.sampling_error.shape == (0, 3, *outputs)
    assert e.base_values.shape == e.predictions.shape == (0, *outputs)
    assert e.model_rows == 0


def test_misspelt_options_are_refused():
    background = normal(0, 4, 3)
    with pytest.raises(TypeError, match="nsamples"):
        ns.Explainer(total, background)(background, nsamples=10)
    with pytest.raises(ValueError, match="method must be one of"):
        ns.Explainer(total, background, method="kernal")


def test_ten_threads_share_an_explainer():
    explainer, X = ns.Explainer(interacting, normal(0, 30, 14)), normal(1, 40, 14)
    with ThreadPoolExecutor(10) as pool:
        shared = list(pool.map(lambda x: explainer(x, budget=3_000).values[0], X))
    np.testing.assert_allclose(shared, explainer(X, budget=3_000).values, atol=1e-12)


@pytest.mark.parametrize("budget", [None, 600])
def test_a_weight_of_two_is_the_row_twice(budget):
    X, background = normal(0, 3, 8), normal(1, 6, 8)
    weighted = ns.Explainer(interacting, background, weights=[1, 1, 2, 1, 1, 1])
    repeated = ns.Explainer(interacting, background[[0, 1, 2, 3, 4, 5, 2]])
    np.testing.assert_allclose(
        weighted(X, budget=budget).values, repeated(X, budget=budget).values, atol=1e-12
    )


@pytest.mark.parametrize("batch_rows", [None, 50])
def test_batches_span_rows_and_are_capped_and_counted(batch_rows):
    def model(rows):
        sizes.append(len(rows))
        return total(rows)

    sizes = []
    explainer = ns.Explainer(model, normal(0, 2, 3), batch_rows=batch_rows)
    sizes.clear()
    e = explainer(normal(1, 300, 3))
    assert sum(sizes) == e.model_rows == 300 * 13 + 2  # and both references
    assert max(sizes) == 50 if batch_rows else len(sizes) == 2


def test_a_progress_bar_shows_on_request_and_not_in_a_pipe(capsys):
    explainer = ns.Explainer(total, normal(0, 4, 3))
    explainer(normal(1, 5, 3))
    assert capsys.readouterr() == ("", "")
    explainer(normal(1, 5, 3), progress=True)
    assert "5/5 rows" in capsys.readouterr().err


def test_ctrl_c_stops_a_call_that_would_take_hours():
    explainer, X = ns.Explainer(total, normal(0, 50, 40)), normal(1, 100, 40)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        explainer(X, budget=10**9)
    np.testing.assert_allclose(explainer(X).values, X - normal(0, 50, 40).mean(0), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [513, 1027])
def test_rows_wider_than_one_tile_are_written_whole(columns, dtype):
    data = np.random.default_rng(0).integers(-9, 9, size=(3, columns)).astype(dtype)
    slopes = normal(1, columns)
    e = ns.Explainer(lambda rows: rows @ slopes, data[1:])(data[0])
    np.testing.assert_allclose(e.values[0], slopes * (data[0] - data[1:].mean(0)), atol=1e-10)
