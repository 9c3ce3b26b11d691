"""CatBoost's categorical features: one-hot splits, statistics, and their combinations."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearshap as ns
from pipelines import frame_shapley

catboost = pytest.importorskip("catboost")
pytestmark = pytest.mark.filterwarnings("ignore::nearshap.FewReferencesWarning")

RNG, COUNT, CATEGORIES = np.random.default_rng(0), 400, [1, 2, 3, 4]
X = pd.DataFrame(
    {
        "number": np.where(RNG.random(COUNT) < 0.1, np.nan, RNG.normal(size=COUNT)),
        "flag": RNG.random(COUNT) < 0.5,
        "code": RNG.integers(-3, 5, COUNT),
        "text": RNG.choice(["é", "", "a" * 80, "x y", "\t"], COUNT),
        "level": pd.Categorical(RNG.integers(0, 9, COUNT)),
    }
)
Y = X.number.fillna(2) * X.flag + 3 * (X.code % 2) * (X.text == "é")
Y += X.level.astype(int) % 3 * (X.code > 0)
# The rows hold categories that the model never saw, and a missing cell.
ROWS = X[300:304].assign(code=[99, 1, 2, -3], text=["é", "new", "", "é"], number=[0, 1, np.nan, 2])
BACKGROUND = X[:7]
STATISTICS = ["BinarizedTargetMeanValue", "Buckets", "Borders:TargetBorderCount=3"]
OPTIONS = {
    "no combinations": {"max_ctr_complexity": 1},
    "one-hot": {"one_hot_max_size": 20},
    "combinations": {"nan_mode": "Max"},
    "classes": {"loss_function": "MultiClass"},
    "other statistics": {"simple_ctr": STATISTICS, "combinations_ctr": STATISTICS},
    "asymmetric": {"grow_policy": "Depthwise"},
    "deep": {"depth": 9, "iterations": 4},
}


@cache
def fitted(name):
    options = {"iterations": 25, "depth": 4, "max_ctr_complexity": 3, "model_size_reg": 0}
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    kind, y = catboost.CatBoostRegressor, Y
    if name == "classes":
        kind, y = catboost.CatBoostClassifier, Y.round().clip(0, 2).astype(int)
    return kind(**options | OPTIONS[name], **quiet, cat_features=CATEGORIES).fit(X[:300], y[:300])


@pytest.mark.parametrize("name", OPTIONS)
def test_values_against_a_background_are_those_of_brute_force(name):
    model = fitted(name)
    e = ns.Explainer(model, BACKGROUND)(ROWS, budget=10_000)
    function = model.predict_proba if name == "classes" else model.predict
    assert_allclose(e.values, frame_shapley(function, ROWS, BACKGROUND), atol=1e-9)
    exact = name in ("no combinations", "one-hot", "asymmetric")
    assert e.method == ("exact trees" if exact else "sampled trees")


@pytest.mark.parametrize("name", [name for name in OPTIONS if name != "asymmetric"])
def test_path_dependent_values_are_catboosts_own(name):
    model, rows = fitted(name), pd.concat([ROWS, X[:40]])
    pool = catboost.Pool(rows, cat_features=CATEGORIES)
    theirs = np.moveaxis(model.get_feature_importance(pool, "ShapValues", thread_count=1), -1, 1)
    e = ns.TreeExplainer(model)(rows)
    assert_allclose(e.values, theirs[:, :-1], atol=1e-9)
    assert_allclose(e.base_values, theirs[:, -1], atol=1e-9)


def test_column_order_groups_containers_and_pickling_change_nothing():
    explainer = ns.Explainer(fitted("combinations"), X[:100], groups={"two": ["flag", "text"]})
    expected = explainer(ROWS, budget=500).values
    copy = pickle.loads(pickle.dumps(explainer))
    assert_array_equal(copy(ROWS.iloc[2:, ::-1], budget=500).values, expected[2:])
    paths = ns.TreeExplainer(fitted("combinations"))
    assert_array_equal(paths(ROWS.to_numpy()).values, paths(ROWS).values)


def test_the_route_says_how_to_fit_for_exact_values():
    assert "max_ctr_complexity=1" in str(ns.Explainer(fitted("combinations"), BACKGROUND).route)


def test_a_cell_that_is_no_category_is_named():
    with pytest.raises(Exception, match=r"(?s)categor.*0\.5|0\.5.*categor"):
        ns.TreeExplainer(fitted("one-hot"))(ROWS.assign(code=0.5))


def test_path_dependent_interactions_of_combinations_are_refused():
    with pytest.raises(ValueError, match="give a background"):
        ns.TreeExplainer(fitted("combinations")).interactions(ROWS)
