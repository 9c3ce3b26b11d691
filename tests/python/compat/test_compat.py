"""Scripts written for shap give shap's shapes and, where shap is exact, its values."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import nearshap as ns
from nearshap import compat
from reference import interacting, shapley
from tables import Spy, mixed, on_numbers, on_table

DATA = np.random.default_rng(0).normal(size=(40, 5))
FRAME = pd.DataFrame(DATA, columns=list("abcde"))
FORMS = {
    "array": DATA[20:23],
    "one row": DATA[20],
    "frame": FRAME[20:23],
    "series": FRAME.iloc[20],
}


def assert_same(found, wanted, atol=0.0):
    assert np.shape(found) == np.shape(wanted)
    assert_allclose(found, wanted, atol=atol)


def probability(rows):
    return 1 / (1 + np.exp(-interacting(rows) / 3))


MODELS = {
    "scalar": probability,
    "one output": lambda rows: probability(rows)[:, np.newaxis],
    "two outputs": lambda rows: np.column_stack([probability(rows), probability(-rows)]),
}


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("model", MODELS)
def test_values_and_shapes_are_shaps(model, link):
    theirs, ours = (
        module.KernelExplainer(MODELS[model], FRAME[:8], None, link) for module in (shap, compat)
    )
    assert type(ours.expected_value) is type(theirs.expected_value)
    assert_same(ours.expected_value, theirs.expected_value)
    for rows in FORMS.values():
        wanted = theirs.shap_values(rows, silent=True)
        assert_same(ours.shap_values(rows), wanted, atol=1e-9)
    for rows in (FORMS["array"], FORMS["frame"]):
        wanted, got = theirs(rows, silent=True), ours(rows)
        assert isinstance(got, shap.Explanation)
        assert got.feature_names == wanted.feature_names
        for field in ("values", "base_values", "data"):
            assert_same(getattr(got, field), getattr(wanted, field), atol=1e-9)
    one, wanted = ours(FORMS["one row"]), theirs(FORMS["one row"], silent=True)
    for field in ("values", "base_values", "data"):
        assert_same(getattr(one, field), getattr(wanted, field), atol=1e-9)


def test_values_follow_the_order_of_the_explained_columns():
    order = [2, 0, 1, 4, 3]
    truth = shapley(interacting, DATA[20:22], DATA[:8])[:, order]
    for keep_index in (False, True):
        explainer = compat.KernelExplainer(
            lambda rows: interacting(np.asarray(rows)), FRAME[:8], keep_index=keep_index
        )
        assert_allclose(explainer.shap_values(FRAME.iloc[20:22, order]), truth)
    with pytest.raises(ValueError, match="lack the columns 'a'"):
        explainer.shap_values(FRAME.rename(columns={"a": "z"}))


@pytest.mark.parametrize(("keep_index", "kind"), [(False, np.ndarray), (True, pd.DataFrame)])
def test_the_model_gets_arrays_unless_the_index_is_kept(keep_index, kind):
    frame, numbers = mixed(10, seed=0)
    model = Spy(on_table)
    values = compat.KernelExplainer(model, frame, keep_index=keep_index).shap_values(frame[:2])
    assert_allclose(values, shapley(on_numbers, numbers[:2], numbers), atol=1e-12)
    assert {type(batch) for batch in model.batches} == {kind}


def test_a_model_fitted_on_a_frame_does_not_warn_of_arrays():
    model = LinearRegression().fit(FRAME, DATA @ np.arange(5))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        values = compat.KernelExplainer(model.predict, FRAME).shap_values(FRAME[:2])
    assert_allclose(values, (DATA[:2] - DATA.mean(0)) * np.arange(5), atol=1e-12)


@pytest.mark.parametrize("module", [shap, compat])
def test_either_librarys_summary_is_accepted(module):
    summary = module.kmeans(FRAME, 6)
    assert summary.data.shape == (6, 5)
    assert list(summary.group_names) == list(FRAME)
    truth = shapley(interacting, DATA[:2], summary.data, weights=summary.weights)
    explainer = compat.KernelExplainer(interacting, summary)
    assert_allclose(explainer.shap_values(FRAME.iloc[:2, ::-1]), truth[:, ::-1])
    assert explainer.expected_value == pytest.approx(summary.weights @ interacting(summary.data))
    e = ns.Explainer(interacting, summary)(FRAME.iloc[:2, ::-1])
    assert_allclose(e.values, truth)
    assert e.feature_names == list(FRAME)


def test_shaps_grouped_data_goes_to_shap():
    groups = [np.array([0, 1]), np.array([2, 3, 4])]
    grouped = shap.utils._legacy.DenseData(DATA[:5], ["p", "q"], groups)
    with pytest.warns(ns.NearshapWarning, match="takes over"):
        explainer = compat.KernelExplainer(interacting, grouped)
    assert np.allclose(explainer.expected_value, interacting(DATA[:5]).mean(0))


def test_sparse_rows_stay_sparse():
    table = sparse.csr_matrix(np.where(DATA > 0, DATA, 0))
    explainer = compat.KernelExplainer(lambda rows: interacting(rows.toarray()), table[:8])
    truth = shapley(interacting, table[20:22].toarray(), table[:8].toarray())
    assert_allclose(explainer.shap_values(table[20:22]), truth, atol=1e-12)


def test_nsamples_is_not_raised_for_the_empty_columns_of_sparse_rows():
    row = sparse.csr_matrix((np.ones(60), np.arange(60) * 50, [0, 60]), shape=(1, 4096))
    model = Spy(lambda rows: np.tanh(np.asarray(rows.sum(1)).ravel() / 30))
    explainer = compat.KernelExplainer(model, sparse.csr_matrix((1, 4096)))
    assert explainer.shap_values(row, nsamples=500).sum() == pytest.approx(np.tanh(2))
    assert sum(batch.shape[0] for batch in model.batches) < 550


def test_sample_draws_shaps_rows():
    assert compat.sample(FRAME, 7).equals(shap.sample(FRAME, 7))
    assert compat.sample(FRAME["a"], 7).equals(shap.sample(FRAME["a"], 7))
    assert_array_equal(compat.sample(DATA, 7, random_state=5), shap.sample(DATA, 7, 5))
    assert_array_equal(compat.sample(DATA), DATA)


def test_every_feature_is_kept_unless_l1_reg_says_otherwise():
    slopes = np.arange(1.0, 13.0)
    explainer = compat.KernelExplainer(lambda rows: rows @ slopes, np.zeros((1, 12)))

    def kept(l1_reg):
        return np.flatnonzero(explainer.shap_values(np.ones(12), l1_reg=l1_reg)).tolist()

    assert_allclose(explainer.shap_values(np.ones(12)), slopes)
    assert kept("num_features(3)") == [9, 10, 11]
    assert kept(10.5) == [10, 11]
    with pytest.warns(ns.NearshapWarning, match="keeps every feature"):
        assert len(kept("aic")) == 12
    with pytest.raises(ValueError, match="l1_reg must be"):
        kept("top(3)")


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_nsamples_caps_the_rows_for_each_reference_and_runs_are_seeded(link):
    table = np.random.default_rng(1).normal(size=(11, 20))
    model = Spy(probability)
    explainer = compat.KernelExplainer(model, table[:10], link=link)
    values = explainer.shap_values(table[10], nsamples=200)
    assert 1500 < sum(map(len, model.batches)) - 27 <= 2000
    assert_array_equal(values, explainer.shap_values(table[10], nsamples=200))
    reseeded = compat.KernelExplainer(probability, table[:10], link=link, seed=1)
    assert not np.array_equal(values, reseeded.shap_values(table[10], nsamples=200))
    assert explainer.shap_values(table[10], nsamples=1).sum() == pytest.approx(values.sum())


def test_shaps_idle_options_are_accepted_and_an_unknown_one_warns():
    options = {"nsamples": 100, "l1_reg": "rank(3)", "random_state": 0}
    explainer = compat.KernelExplainer(interacting, FRAME[:8], **options)
    truth = shapley(interacting, DATA[20:21], DATA[:8])
    assert_allclose(explainer.shap_values(DATA[20:21], check_additivity=False), truth)
    assert_same(explainer.explain(DATA[20:21]), truth[0])
    assert_array_equal(explainer.data.data, DATA[:8])
    assert_allclose(explainer.data.weights, 1 / 8)
    with pytest.warns(ns.NearshapWarning, match="unknown options.*n_samples"):
        explainer.shap_values(DATA[20], n_samples=10)


def test_a_model_that_picks_columns_by_name_gets_frames_or_says_how():
    frame = FRAME.assign(e=pd.array([None, *range(39)], dtype="Int64"))
    picking = make_column_transformer((SimpleImputer(), ["a", "e"]))
    model = make_pipeline(picking, LinearRegression()).fit(frame, frame.a)
    for function, data, options in (
        (model.predict, frame, {}),
        (model.predict, compat.kmeans(frame, 40), {}),
        (lambda rows: model.predict(rows), compat.kmeans(frame, 40), {"keep_index": True}),
        (lambda rows: rows[:, 0] + 0 * np.isnan(rows[:, 4]), frame, {}),
    ):
        values = compat.KernelExplainer(function, data, **options).shap_values(frame[:2])
        assert_allclose(values[:, 0], frame.a[:2] - frame.a.mean(), atol=1e-9)
    with pytest.raises(IndexError, match="keep_index=True"):
        compat.KernelExplainer(lambda rows: rows["a"], frame)


def test_threads_leave_the_warning_filters_alone():
    before = list(warnings.filters)

    seen = []

    def model(rows):
        seen.append(list(warnings.filters))
        return interacting(rows)

    explainer = compat.KernelExplainer(model, DATA[:8])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(explainer.shap_values, DATA)), explainer.shap_values(DATA))
    # Only the model's very first call may differ: it is watched for PyTorch modules, and PyTorch's
    # warning of that hook is ignored meanwhile.
    assert all("global hooks" in each[1].pattern for each in seen[0] if each not in before)
    assert all(filters == before for filters in [*seen[1:], warnings.filters])


def test_other_names_are_shaps_own():
    assert compat.summary_plot is shap.summary_plot


def test_only_the_call_form_and_shaps_own_names_need_shap(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    explainer = compat.KernelExplainer(interacting, compat.kmeans(compat.sample(DATA, 20), 4))
    assert explainer.shap_values(DATA[:2]).shape == (2, 5)
    with pytest.raises(ImportError, match=r"nearshap\[shap\]"):
        explainer(DATA[:2])
    with pytest.raises(ImportError, match=r"nearshap\[shap\]"):
        compat.summary_plot  # noqa: B018
