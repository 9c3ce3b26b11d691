"""A saved TreeExplainer gives the same values with no model, and a bad file is refused."""

import pickle
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    SplineTransformer,
    StandardScaler,
)
from xgboost import XGBClassifier, XGBRegressor

import nearshap as ns

FILES = Path(__file__).parents[3] / "files"


def loans(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(0, 1, count)),
            "children": rng.integers(0, 5, count),
            "home": rng.choice(["owns", "rents", "family", "château"], count),
            "debt": rng.normal(size=count).round(1),
        }
    )


TRAIN, NEW = loans(400, 0), loans(60, 1)
SCORE = (
    TRAIN["income"].fillna(3) * (TRAIN["home"] == "rents") * (TRAIN["debt"] > 0)
    + (TRAIN["children"] == 3)
    + (TRAIN["home"] == "château")
    + (TRAIN["debt"] == 0)
).to_numpy()
SMALL = {"n_estimators": 8, "n_jobs": 1}


def numbers(frame):
    return frame.assign(home=frame["home"].str.len()).to_numpy(float)


def categories(frame):
    return frame.astype({"home": pd.CategoricalDtype(sorted(set(TRAIN["home"])))})


def pipeline(final, encoder=None, **options):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["income", "debt"]),
        (encoder or OneHotEncoder(handle_unknown="ignore"), ["home", "children"]),
        **options,
    )
    return make_pipeline(columns, final)


def same(frame):
    return frame


# Each with the form in which it takes its rows.
MODELS = {
    "LightGBM, zero as missing": (
        LGBMRegressor(zero_as_missing=True, verbose=-1, **SMALL),
        numbers,
    ),
    "LightGBM, categories": (LGBMRegressor(min_data_per_group=5, verbose=-1, **SMALL), categories),
    "XGBoost, a missing value": (
        XGBRegressor(missing=3, **SMALL),
        lambda f: np.nan_to_num(numbers(f), nan=3),
    ),
    "XGBoost, categories": (XGBRegressor(enable_categorical=True, **SMALL), categories),
    "CatBoost": (CatBoostRegressor(iterations=5, verbose=0, allow_writing_files=False), numbers),
    "histograms": (HistGradientBoostingRegressor(max_iter=8, categorical_features=[1]), numbers),
    "forest": (RandomForestClassifier(max_depth=5, **SMALL), numbers),
    "one-hot": (pipeline(LGBMClassifier(verbose=-1, **SMALL)), same),
    "sparse one-hot": (pipeline(XGBClassifier(**SMALL), sparse_threshold=1), same),
    "ordinal": (pipeline(RandomForestClassifier(max_depth=4, **SMALL), OrdinalEncoder()), same),
}


def fitted(name):
    model, form = MODELS[name]
    return model.fit(form(TRAIN), SCORE > 0.5 if hasattr(model, "predict_proba") else SCORE), form


def reloaded(explainer, folder):
    explainer.save(folder / "saved.trees")
    return ns.TreeExplainer.load(folder / "saved.trees")


def assert_same(found, expected):
    for field in ("values", "base_values", "predictions", "sampling_error", "background_error"):
        if getattr(expected, field) is not None:
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=1e-10)
    for field in ("feature_names", "output_names", "output", "method"):
        assert getattr(found, field) == getattr(expected, field)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_explainer_gives_the_same_values(name, tmp_path):
    model, form = fitted(name)
    # This background lacks a category and a number that the model knows.
    background = form(TRAIN[(TRAIN["home"] != "château") & (TRAIN["children"] != 3)][:50])
    explainer = ns.TreeExplainer(model, background, weights=np.arange(50.0))
    loaded = reloaded(explainer, tmp_path)
    for options in ({}, {"neighbourhood": ns.Neighbourhood(3.0), "background_error": True}):
        assert_same(loaded(form(NEW), **options), explainer(form(NEW), **options))


def test_cells_at_and_beside_every_threshold_take_the_models_side(tmp_path):
    model, _ = fitted("forest")
    explainer = ns.TreeExplainer(model, numbers(TRAIN)[:5])
    cuts = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    cuts = cuts[np.isfinite(cuts)]
    single = cuts.astype(np.float32)
    halfway = [
        (single + np.nextafter(single, end).astype(float)) / 2 for end in np.float32([-99, 99])
    ]
    cells = np.concatenate([cuts, *halfway])
    cells = np.concatenate([cells, np.nextafter(cells, 99), np.nextafter(cells, -99)])
    X = np.tile(cells[:, np.newaxis], 4)
    np.testing.assert_allclose(reloaded(explainer, tmp_path)(X).predictions, model.predict_proba(X))


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_probability_is_sampled_as_before(calibrated, tmp_path):
    model = pipeline(LGBMClassifier(verbose=-1, **SMALL))
    model = CalibratedClassifierCV(model, cv=2, method="isotonic") if calibrated else model
    groups = {"family": ["children", "home"]}
    explainer = ns.TreeExplainer(
        model.fit(TRAIN, SCORE > 0.5), TRAIN, output="probability", groups=groups
    )
    loaded = pickle.loads(pickle.dumps(reloaded(explainer, tmp_path)))
    X = NEW[NEW.columns[::-1]]
    assert_same(loaded(X, budget=300, seed=4), explainer(X, budget=300, seed=4))
    np.testing.assert_allclose(loaded(X).predictions, model.predict_proba(NEW), atol=1e-9)


@pytest.mark.parametrize("name", ["forest", "LightGBM, categories"])
def test_an_explainer_with_no_background_is_saved_too(name, tmp_path):
    model, form = fitted(name)
    explainer = ns.TreeExplainer(model)
    assert_same(reloaded(explainer, tmp_path)(form(NEW)), explainer(form(NEW)))


def test_unknown_categories_are_ignored_or_refused_as_by_the_model(tmp_path):
    X = NEW[:2].assign(home="boat", children=[9, 2])
    explainer = ns.TreeExplainer(fitted("one-hot")[0], TRAIN[:20])
    assert_same(reloaded(explainer, tmp_path)(X), explainer(X))
    strict = reloaded(ns.TreeExplainer(fitted("ordinal")[0], TRAIN[:20]), tmp_path)
    with pytest.raises(ValueError, match="refuses the cell of row 0 in column 'home'"):
        strict(X.assign(children=1))
    with pytest.raises(ValueError, match="refuses the cell of row 0 in column 'children'"):
        strict(X.assign(home="owns"))


def test_a_loaded_explainer_saves_again(tmp_path):
    explainer = ns.TreeExplainer(fitted("one-hot")[0], TRAIN[:20])
    assert_same(reloaded(reloaded(explainer, tmp_path), tmp_path)(NEW), explainer(NEW))


@pytest.mark.parametrize("step", [SplineTransformer(), FunctionTransformer(np.sin)], ids=repr)
def test_a_pipeline_that_the_file_cannot_hold_names_a_way_out(step, tmp_path):
    background, path = np.nan_to_num(numbers(TRAIN)), tmp_path / "saved.trees"
    model = make_pipeline(step, LGBMRegressor(verbose=-1, **SMALL)).fit(background, SCORE)
    path.write_text("kept")
    with pytest.raises(ValueError, match=f"cannot hold a Pipeline's {type(step).__name__}.*-1"):
        ns.TreeExplainer(model, background).save(path)
    assert path.read_text() == "kept"
    ns.TreeExplainer(model[-1], model[:-1].transform(background)).save(path)
    e = ns.TreeExplainer.load(path)(model[:-1].transform(background[:3]))
    np.testing.assert_allclose(e.predictions, model[-1].booster_.predict(e.data))


@pytest.mark.parametrize(
    "name", ["version-1-raw", "version-2-float32", "version-2-vote", "version-2-catboost"]
)
def test_each_version_opens_without_any_models_library(name):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["lightgbm", "xgboost", "catboost", "sklearn"]))
import nearshap as ns
explainer = ns.Explainer.load({str(FILES / f"{name}.trees")!r})
print(*explainer({{"income": 1.5, "children": 3, "home": "rents", "debt": 0.4}}).values[0])
"""
    values = np.array(subprocess.check_output([sys.executable, "-c", script]).split(), float)
    np.testing.assert_allclose(values, np.loadtxt(FILES / f"{name}.txt")[0], atol=1e-12)


def with_header(body, version=1):
    return struct.pack("<8sIIQ", b"NSHTREES", version, zlib.crc32(body), 24 + len(body)) + body


def changed(content, section, replacement, offset=40):
    """With bytes replaced in a section, whose data start at offset 40, and the checksum mended."""
    at = content.index(section.ljust(24, b"\0")) + offset
    return with_header(content[24:at] + replacement + content[at + len(replacement) :])


DAMAGE = {
    "not a file that": lambda c: b"PK" + c,
    "size is not what": lambda c: c[:-1],
    "checksum": lambda c: c[:-1] + b"?",
    "format version 3": lambda c: with_header(c[24:], version=3),
    "ends too early": lambda c: changed(c, b"left", struct.pack("<Q", 2**61), offset=32),
    "the original model gave": lambda c: changed(c, b"intercept", struct.pack("<d", 5.0)),
    "has no column": lambda c: changed(c, b"feature_sources", struct.pack("<I", 99)),
    "damaged": lambda c: changed(c, b"python", b"]"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused(cause, tmp_path):
    path = tmp_path / "bad.trees"
    path.write_bytes(DAMAGE[cause]((FILES / "version-1-raw.trees").read_bytes()))
    with pytest.raises(ValueError, match=f"bad.trees.*{cause}"):
        ns.TreeExplainer.load(path)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.trees", "wb") as file:
        file.write(struct.pack("<8sIIQ", b"NSHTREES", 1, 0, 2**35))
        file.truncate(2**35)  # a hole, which takes no room
    with pytest.raises(ValueError, match="limit of 2 GiB"):
        ns.TreeExplainer.load(tmp_path / "huge.trees")
    with pytest.raises(FileNotFoundError):
        ns.TreeExplainer.load(tmp_path / "absent.trees")
