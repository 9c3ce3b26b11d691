"""compat's tree, linear, deep and general explainers give shap's shapes and values."""

import pickle
import sys
import warnings

import catboost
import numpy as np
import pandas as pd
import pytest
import shap
import torch
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.pipeline import make_pipeline

import nearshap as ns
from nearshap import compat
from nearshap._support.versions import older_than
from pipelines import by_columns, people
from reference import interacting, shapley
from tree_models import RECIPES, table, target

pytestmark = [
    pytest.mark.filterwarnings("ignore:LightGBM binary classifier", "ignore:::shap"),
    pytest.mark.skipif(older_than("shap", "0.45"), reason="shap then gave lists of arrays"),
]

X, Y = table(0, rows=150, missing=False)
FRAME = pd.DataFrame(X, columns=[*"abcde"])


def same(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(ours, theirs, atol=2e-5, rtol=1e-5)


def same_explanation(ours, theirs):
    assert isinstance(ours, shap.Explanation)
    assert ours.feature_names == theirs.feature_names
    for field in ("values", "base_values", "data"):
        same(getattr(ours, field), getattr(theirs, field))


def both(name, *arguments, **options):
    return (getattr(module, name)(*arguments, **options) for module in (compat, shap))


TREES = [
    *("lightgbm", "lightgbm binary", "lightgbm classes", "xgboost binary", "xgboost classes"),
    *("catboost", "tree", "forest binary", "forest several", "boosting", "histogram binary"),
]


def fitted(name):
    recipe = RECIPES[name]
    return recipe.make(random_state=0).fit(FRAME, target(recipe.kind, X, Y))


@pytest.mark.parametrize("name", TREES)
def test_trees_with_no_background(name):
    ours, theirs = both("TreeExplainer", fitted(name))
    same(ours.shap_values(X[:4]), theirs.shap_values(FRAME[:4]))
    same(ours.expected_value, theirs.expected_value)
    same_explanation(ours(FRAME[:4]), theirs(FRAME[:4]))
    same(ours.shap_values(X[0]), ours.shap_values(X[:1])[0])
    if name != "catboost":  # which has another index
        same(ours.shap_interaction_values(FRAME[:2]), theirs.shap_interaction_values(FRAME[:2]))


@pytest.mark.parametrize("name", ["lightgbm binary", "forest binary"])
@pytest.mark.parametrize("output", ["raw", "probability"])
def test_trees_with_a_background_of_which_shap_keeps_100_rows(name, output, caplog):
    ours, theirs = both("TreeExplainer", fitted(name), FRAME, model_output=output)
    assert "As in shap, 100 of the background's 150 rows" in caplog.text
    same(ours.expected_value, theirs.expected_value)
    for rows in (FRAME[:3], FRAME[:110]):
        same_explanation(ours(rows), theirs(rows))
    same(ours.shap_values(FRAME.iloc[:3, ::-1]), theirs.shap_values(FRAME[:3])[:, ::-1])


def test_a_dmatrix_an_isolation_forest_and_a_pipeline():
    matrix = xgboost.DMatrix(*table(1))
    booster = xgboost.train({"nthread": 1}, matrix, 3)
    booster.best_iteration = 1
    ours, theirs = both("TreeExplainer", booster)
    same(ours.shap_values(matrix), theirs.shap_values(matrix))
    ours, theirs = both("TreeExplainer", ensemble.IsolationForest(n_estimators=3).fit(X))
    same(ours.shap_values(X[:3]), theirs.shap_values(X[:3]))
    frame, y = people()
    model = make_pipeline(by_columns(), RECIPES["tree"].make()).fit(frame, y)
    e = pickle.loads(pickle.dumps(compat.Explainer(model)))(frame[:3])
    same(e.base_values + e.values.sum(1), model.predict(frame[:3]))


LINEAR = {
    "regression": linear_model.Ridge().fit(X, Y),
    "binary": linear_model.LogisticRegression(max_iter=500).fit(X, Y > 1),
    "classes": linear_model.RidgeClassifier().fit(X, target("classes", X, Y)),
    "coefficients": (np.arange(5.0), 2.0),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_models(name):
    every = shap.maskers.Independent(X, max_samples=150)
    for masker in (X, FRAME, every, (X.mean(0), np.cov(X.T)), sparse.csr_matrix(X[:9])):
        ours, theirs = both("LinearExplainer", LINEAR[name], masker)
        same(ours.expected_value, theirs.expected_value)
        for rows in (X[:3], X[0], FRAME[:3]):
            same(ours.shap_values(rows), theirs.shap_values(rows))
    for rows in (X[:3], FRAME[:3]):
        same_explanation(*(each(rows) for each in both("Explainer", LINEAR[name], FRAME)))


@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
def test_explainer_takes_a_function(outputs):
    def function(frame):
        return np.multiply.outer(interacting(frame[[*"abcde"]].to_numpy()), np.ones(outputs))

    truth = shapley(lambda rows: function(pd.DataFrame(rows, columns=FRAME.columns)), X[-2:], X[:6])
    for algorithm in ("auto", "permutation"):
        e = compat.Explainer(function, FRAME[:6], algorithm=algorithm)(FRAME[-2:], max_evals=500)
        same(e.values, truth[..., 0] if outputs == (1,) else truth)
        same(e.base_values, np.repeat(function(FRAME[:6]).mean(0, keepdims=True), 2, axis=0))
        assert e.feature_names == list(FRAME)


def test_explainer_becomes_the_class_for_its_model():
    for model, masker, kind in (
        (fitted("tree"), None, compat.TreeExplainer),
        (LINEAR["regression"], X, compat.LinearExplainer),
    ):
        explainer = compat.Explainer(model, masker)
        assert isinstance(explainer, kind)
        assert isinstance(explainer, compat.Explainer)
    assert compat.Explainer is not ns.Explainer


class TwoInputs(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = torch.nn.Linear(2, 3), torch.nn.Linear(3, 3)
        self.squash = torch.nn.Tanh()

    def forward(self, left, right):
        return self.squash(self.left(left) + self.right(right))


@pytest.mark.parametrize("outputs", [1, 3])
def test_networks(outputs):
    torch.manual_seed(0)
    rows, nn = torch.randn(12, 5), torch.nn
    module = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, outputs))
    ours, theirs = both("DeepExplainer", module, rows[:9])
    same(ours.expected_value, theirs.expected_value)
    same(ours(rows[9:]).values, theirs.shap_values(rows[9:]))
    options = {"ranked_outputs": 2, "output_rank_order": "min", "check_additivity": False}
    for found, wanted in zip(
        *(e.shap_values(rows[9:], **options) for e in (ours, theirs)), strict=True
    ):
        same(found, wanted)
    ours, theirs = both("DeepExplainer", TwoInputs(), [rows[:9, :2], rows[:9, 2:]])
    for found, wanted in zip(
        *(e.shap_values([rows[9:, :2], rows[9:, 2:]]) for e in (ours, theirs)), strict=True
    ):
        same(found, wanted)


def _lacking():
    forest, booster = fitted("forest binary"), fitted("xgboost binary")
    yield lambda m: m.TreeExplainer(forest).shap_values(X[:2], approximate=True)
    yield lambda m: m.TreeExplainer(booster).shap_values(FRAME[:2], tree_limit=2)
    yield lambda m: m.TreeExplainer(forest).model.thresholds
    yield lambda m: m.LinearExplainer(LINEAR["regression"], X[:9]).coef
    pool = catboost.Pool(FRAME[:2])
    yield lambda m: (e := m.Explainer(fitted("catboost"))).shap_values(pool) + e.shap_values(pool)


def test_catboosts_categories_have_shaps_values():
    codes = FRAME.astype({"e": int})
    ours, theirs = both("Explainer", RECIPES["catboost"].make().fit(codes, Y, cat_features=["e"]))
    same_explanation(ours(codes[:4]), theirs(codes[:4]))


def test_what_nearshap_lacks_goes_to_shap_with_one_warning():
    for script in _lacking():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = script(compat)
        ours = [str(each.message) for each in caught if each.category is ns.NearshapWarning]
        assert len(ours) == 1
        assert "takes over from nearshap" in ours[0]
        same(found, script(shap))


def test_values_need_no_shap_and_a_refusal_then_stands(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    explainer = compat.Explainer(fitted("tree"))
    assert explainer.shap_values(X[:2]).shape == (2, 5)
    assert not hasattr(explainer, "no_such_thing")
    with pytest.raises(NotImplementedError, match=r"(?s)approximate.*nearshap\[shap\]"):
        explainer.shap_values(X[:2], approximate=True)


@pytest.mark.parametrize("name", ["tree", "forest several"])
def test_one_row_has_shaps_shape_of_base_values(name):
    ours, theirs = (each(X[0]) for each in both("TreeExplainer", fitted(name)))
    same(ours.base_values, theirs.base_values)


def test_a_wrong_column_is_an_error_and_never_goes_to_shap():
    wrong = FRAME[:2].rename(columns={"a": "customer"})
    explainers = [compat.TreeExplainer(fitted(name)) for name in ("tree", "lightgbm")]
    for explainer in (*explainers, compat.LinearExplainer(LINEAR["regression"], FRAME[:9])):
        with pytest.raises(ValueError, match="lack the columns 'a'"):
            explainer.shap_values(wrong)


@pytest.mark.parametrize("output", ["raw", "probability"])
def test_a_frame_with_none_of_the_models_names_goes_by_position(output):
    booster, renamed = fitted("xgboost binary").get_booster(), FRAME[:9].add_prefix("new ")
    found = compat.TreeExplainer(booster, renamed, output).shap_values(renamed)
    same(found, compat.TreeExplainer(booster, FRAME[:9], output).shap_values(FRAME[:9]))


def test_a_fault_of_ours_is_not_hidden(monkeypatch):
    explainer = compat.TreeExplainer(fitted("tree"))
    monkeypatch.setattr(ns.TreeExplainer, "__call__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        explainer.shap_values(X[:2])
