"""A loaded explainer gives what the saved one gave, on rows that the background does not hold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import nearshap as ns
from nearshap._support.versions import older_than

SMALL = {"n_estimators": 6, "n_jobs": 1, "random_state": 0}
MODELS = {
    "XGBoost": lambda: XGBRegressor(enable_categorical=True, **SMALL),
    "LightGBM": lambda: LGBMRegressor(verbose=-1, min_data_per_group=5, **SMALL),
    "forest": lambda: RandomForestRegressor(max_depth=5, **SMALL),
    "histograms": lambda: HistGradientBoostingRegressor(max_iter=6),
}
NUMBER_STEPS = (
    lambda: [steps.StandardScaler()],
    lambda: [SimpleImputer(add_indicator=True), steps.RobustScaler()],
    lambda: [steps.FunctionTransformer(np.log1p), steps.MinMaxScaler()],
    lambda: [steps.PowerTransformer()],
    lambda: [steps.QuantileTransformer(n_quantiles=20)],
    lambda: [SimpleImputer(), steps.KBinsDiscretizer(7, encode="onehot-dense", strategy="uniform")],
)
TEXT_STEPS = (
    lambda: [steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False)],
    lambda: [steps.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)],
    lambda: [
        SimpleImputer(strategy="constant", fill_value="absent"),
        steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ],
)
NUMBERS = ["net income", "debt", "age"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def loaded(explainer, folder):
    explainer.save(folder / "saved.trees")
    return ns.TreeExplainer.load(folder / "saved.trees")


def assert_as_before(after, before, X):
    found, expected = after(X), before(X)
    assert found.feature_names == expected.feature_names
    np.testing.assert_allclose(found.values, expected.values, atol=1e-9)
    np.testing.assert_allclose(found.predictions, expected.predictions, atol=1e-9)


def random_frame(rng):
    """The first 40 rows lack a text, None and perhaps every text."""
    count, floats = 400, pick(rng, ["float32", "float32", "float64"])
    home = rng.choice(np.array(["owns", "rents", "boat", None, np.nan], object), count)
    home[:40] = pick(rng, [["owns", "rents"] * 20, [np.nan] * 40, ["owns", np.nan] * 20])
    frame = pd.DataFrame(
        {
            "net income": rng.lognormal(3, 1, count).astype(floats),
            "home": pd.Series(home, dtype=object),
            "debt": np.where(rng.random(count) < 0.1, np.nan, rng.gamma(2, 9, count)).astype(
                floats
            ),
            "age": rng.integers(18, 90, count).astype(pick(rng, ["int8", "int16", "int64"])),
            "plan": rng.choice([10, 20, 35], count),
        }
    )
    target = frame[NUMBERS].fillna(60).rank(pct=True).prod(axis=1) * 9 + (frame["plan"] == 20)
    target += [{"boat": 1, "owns": 2, None: 3}.get(cell, 0) for cell in home]
    return frame.astype({"home": pick(rng, [object, object, "string", "category"])}), target


@pytest.mark.parametrize("seed", range(len(NUMBER_STEPS)))
def test_pipelines_of_frames_in_any_dtypes_and_order(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = random_frame(rng)
    if X["home"].dtype == "string":  # whose NA scikit-learn's encoders refuse
        X["home"] = X["home"].fillna("absent")
    columns = make_column_transformer(
        (make_pipeline(*NUMBER_STEPS[seed % len(NUMBER_STEPS)]()), NUMBERS),
        (make_pipeline(*pick(rng, TEXT_STEPS)()), ["home"]),
        (steps.OneHotEncoder(sparse_output=False), ["plan"]),
    )
    model = make_pipeline(columns, MODELS[pick(rng, ["XGBoost", *MODELS])]()).fit(X, y)
    before = ns.TreeExplainer(model, X[:40][rng.permutation(X.columns)])
    after, new = loaded(before, tmp_path), X[40:]
    for rows in (
        new,
        new[rng.permutation(X.columns)],
        new.astype(dict.fromkeys(NUMBERS, "float64")),
        new.astype({pick(rng, NUMBERS): "float64"}),
        new.assign(age=new["age"] + 0.5, home="castle"),
        new[:30].to_dict("records"),
    ):
        assert_as_before(after, before, rows)


@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int16"])
def test_steps_compute_in_the_tables_own_precision(container, dtype, tmp_path):
    cells = np.random.default_rng(0).uniform(0, 200, (400, 3)).astype(dtype)
    model = make_pipeline(
        steps.FunctionTransformer(np.log1p), steps.StandardScaler(), MODELS["XGBoost"]()
    )
    if container is not np.asarray:
        model.steps.pop(0)
    model.fit(container(cells), cells.prod(axis=1, dtype=float) ** 0.5)
    before = ns.TreeExplainer(model, container(cells[:20]))
    after = loaded(before, tmp_path)
    for rows in (cells, cells.astype(float), cells + np.float64(0.5)):
        assert_as_before(after, before, container(rows))


def test_rows_in_a_third_precision_are_refused(tmp_path):
    cells = np.random.default_rng(0).integers(0, 200, (100, 2), dtype=np.uint8)
    model = make_pipeline(steps.StandardScaler(), MODELS["XGBoost"]()).fit(cells, cells[:, 0])
    with pytest.raises(ValueError, match="uint8 in the background but float32 in the rows"):
        loaded(ns.TreeExplainer(model, cells), tmp_path)(cells.astype(np.float32))


@pytest.mark.parametrize(
    "labels",
    [
        [400.5, 401.0, 0.0],
        [2, 0, 1],
        pd.MultiIndex.from_product([["price"], ["mean", "max", "min"]]),
        pd.date_range("2020", periods=3),
    ],
    ids=["floats", "integers", "tuples", "dates"],
)
def test_labels_of_any_type_align_as_before(labels, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=labels)
    before = ns.TreeExplainer(MODELS["forest"]().fit(X, X.to_numpy() @ [1, 5, 25]), X[:20])
    assert_as_before(loaded(before, tmp_path), before, X.iloc[20:, [2, 0, 1]])


@pytest.mark.parametrize("name", [*MODELS, "CatBoost"])
@pytest.mark.parametrize(
    "options",
    [{}, {"feature_names": ["A", "B", "C"]}, {"groups": {"both": [0, 1]}}],
    ids=["plain", "named", "grouped"],
)
def test_with_no_background_values_stand_under_their_own_names(name, options, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a a", "b b", "c c"])
    cat = CatBoostRegressor(iterations=5, verbose=0, allow_writing_files=False, thread_count=1)
    model = MODELS.get(name, lambda: cat)().fit(X, X @ [1, 3, 9])
    before = ns.TreeExplainer(model, **options)
    after, shuffled = loaded(before, tmp_path), X[["c c", "a a", "b b"]]
    for rows in (X, shuffled, X.to_numpy()):
        assert_as_before(after, before, rows)
    in_order, e = before(X), after(shuffled)
    for feature in in_order.feature_names:
        np.testing.assert_allclose(e[:, feature].values, in_order[:, feature].values, atol=1e-9)


def test_an_array_background_aligns_frames_by_the_names_that_lightgbm_rewrote(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a a", "b b"])
    model = MODELS["LightGBM"]().fit(X, X @ [1, 9])
    e = loaded(ns.TreeExplainer(model, X.to_numpy()), tmp_path)(X[["b b", "a a"]])
    np.testing.assert_allclose(e.predictions, model.predict(X))


@pytest.mark.parametrize("name", ["XGBoost", "LightGBM", "histograms"])
@pytest.mark.parametrize("levels", [[30, 10, 20, 1], ["c", "a", "b", "d"]])
def test_with_no_background_categories_come_as_levels_or_as_codes(name, levels, tmp_path):
    if name == "XGBoost" and older_than("xgboost", "3.1"):
        pytest.skip("it does not keep its categories")
    if name == "histograms" and older_than("sklearn", "1.6"):
        pytest.skip("it does not take a frame's categories by default")
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 4, 300), rng.normal(size=300)
    X = pd.DataFrame({"plan": pd.Categorical.from_codes(codes, levels), "x": x})
    before = ns.TreeExplainer(MODELS[name]().fit(X, x + 3 * (codes % 2) + codes))
    after = loaded(before, tmp_path)
    assert_as_before(after, before, X)
    assert_as_before(after, before, X.assign(plan=X["plan"].cat.reorder_categories(levels[::-1])))
    if name != "histograms":
        assert_as_before(after, before, np.column_stack([codes * 2 - 1, x]))


def test_lightgbm_knows_levels_that_the_background_lacks_beside_an_ordered_column(tmp_path):
    codes = np.random.default_rng(0).integers(0, 3, (2, 300))
    X = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(codes[0], ["S", "M", "L"], ordered=True),
            "home": pd.Categorical.from_codes(codes[1], ["boat", "owns", "rents"]),
        }
    )
    model = MODELS["LightGBM"]().fit(X, codes[0] + 5 * (codes[1] == 2))
    background = X[codes[1] < 2].astype({"home": str}).astype({"home": "category"})
    before = ns.TreeExplainer(model, background)
    assert_as_before(loaded(before, tmp_path), before, X)


def test_lightgbm_rounds_large_integers_in_an_array(tmp_path):
    cells = 2**26 + np.random.default_rng(0).integers(0, 60, (300, 2))
    model = MODELS["LightGBM"]().fit(cells.astype(float), cells.sum(axis=1) % 2**26)
    before = ns.TreeExplainer(model, cells[:9])
    after = loaded(before, tmp_path)
    for rows in (cells, cells.astype(float)):
        assert_as_before(after, before, rows)
    for explainer in (ns.TreeExplainer(model), loaded(ns.TreeExplainer(model), tmp_path)):
        with pytest.raises(ValueError, match="integers above 2"):
            explainer(cells)


def test_with_no_background_xgboost_takes_an_absent_cell_for_missing(tmp_path):
    X = csr_matrix(np.random.default_rng(0).integers(-1, 2, (200, 3)).astype(float))
    before = ns.TreeExplainer(MODELS["XGBoost"]().fit(X, abs(X).toarray() @ [1, 2, 4]))
    assert_as_before(loaded(before, tmp_path), before, X)


def test_a_category_column_that_the_model_reads_as_numbers_takes_new_ones(tmp_path):
    X = pd.DataFrame({"rooms": np.arange(200) % 10, "notes": pd.Timestamp("2020")})
    model = make_pipeline(make_column_transformer(("passthrough", ["rooms"])), MODELS["forest"]())
    before = ns.TreeExplainer(model.fit(X, X["rooms"]), X[:3].astype({"rooms": "category"}))
    assert_as_before(loaded(before, tmp_path), before, X)


def test_none_and_nan_stay_apart_among_booleans(tmp_path):
    X = pd.DataFrame({"paid": pd.Series([True, False, None] * 40, dtype=object)})
    model = make_pipeline(TEXT_STEPS[0]()[0], MODELS["forest"]()).fit(X, [1, 2, 5] * 40)
    before = ns.TreeExplainer(model, X[:3])
    rows = pd.DataFrame({"paid": pd.Series([None, np.nan, False], dtype=object)})
    assert_as_before(loaded(before, tmp_path), before, rows)


def test_a_missing_cell_that_the_model_refuses_is_refused(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = GradientBoostingRegressor(n_estimators=3).fit(X, X.sum(axis=1))
    with pytest.raises(ValueError, match="refuses a missing cell of row 0 in column 'x1'"):
        loaded(ns.TreeExplainer(model, X), tmp_path)([[0, np.nan]])


@pytest.mark.parametrize(
    ("first", "cells", "cause"),
    [
        ([steps.StandardScaler()], [1, 2, 3], "OneHotEncoder step after arithmetic"),
        ([], [2**60, 2**60 + 1, 3], r"integers of 2\*\*53 or more"),
        ([], pd.date_range("2020", periods=3), "neither all numbers nor all texts"),
    ],
)
def test_what_a_file_cannot_hold_is_named(first, cells, cause, tmp_path):
    X = pd.DataFrame({"key": list(cells) * 20})
    model = make_pipeline(*first, TEXT_STEPS[0]()[0], MODELS["forest"]()).fit(X, [1, 2, 4] * 20)
    with pytest.raises(ValueError, match=cause):
        ns.TreeExplainer(model, X).save(tmp_path / "saved.trees")
