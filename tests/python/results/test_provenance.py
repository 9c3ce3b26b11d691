"""Results carry their rows' keys, and say which model and background they came from."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import nearshap as ns

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 3)), columns=list("abc"), index=range(100, 140))
Y, KEYED = X.prod(axis=1), X.assign(id=[f"0{k}" for k in range(40)], label=1)


def tree(seed=0):
    return DecisionTreeRegressor(splitter="random", random_state=seed).fit(X, Y)


EXPLAINER = ns.Explainer(tree(), X)


def test_kept_columns_follow_their_rows(tmp_path):
    e = ns.concat(EXPLAINER.iter([KEYED[:7], KEYED[7:]], keep=["id", "b"]))
    assert_frame_equal(e.kept, KEYED[["id", "b"]])
    assert_array_equal(e.values, EXPLAINER(X).values)
    assert e[[5, 2]].kept["id"].tolist() == ["05", "02"]
    assert e[3].reasons(2)["id"].tolist() == ["03", "03"]
    assert json.loads(json.dumps(e[3].to_dict()))["kept"]["id"] == ["03"]
    assert e.mean().kept is None
    e.save(tmp_path / "e")
    assert_frame_equal(ns.load(tmp_path / "e").kept, e.kept)


def test_keys_are_left_out_of_a_background_that_is_the_rows_themselves():
    e = ns.explain(tree(), KEYED.drop(columns="label"), keep="id")
    assert_array_equal(e.values, EXPLAINER(X).values)


def test_a_request_keeps_its_key():
    e = EXPLAINER(KEYED.iloc[4].to_dict(), keep="id")
    assert e.kept["id"].tolist() == ["04"]
    assert_array_equal(e.values, EXPLAINER(X[4:5]).values)


@pytest.mark.parametrize("container", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_full_frame_is_the_same_in_every_library(container, library):
    options = {"reasons": 3, "sign": "positive"}
    expected = EXPLAINER(KEYED, keep="id").to_frame(**options).reset_index(drop=True)
    e = EXPLAINER(container(KEYED.reset_index(drop=True)), keep="id")
    found = e.to_frame(**options, library=library)
    assert_frame_equal(
        found if library == "pandas" else found.to_pandas(), expected, check_dtype=False
    )
    assert (expected["reason_1"].isna() == (e.values.max(axis=1) <= 0)).all()


def test_each_class_has_its_own_reasons():
    model = DecisionTreeClassifier(max_depth=3).fit(X, pd.qcut(Y, 3, labels=list("xyz")))
    e = ns.explain(model, X)
    assert (
        e.to_frame(reasons=1)["reason_1_y"].tolist() == e.reasons(1, output="y")["feature"].tolist()
    )


def test_a_result_names_its_model_and_a_saved_explainer_names_the_same(tmp_path):
    e = EXPLAINER(X[:1])
    assert e.model_class.endswith(".DecisionTreeRegressor")
    assert e.model_version == sklearn.__version__
    EXPLAINER.save(tmp_path / "saved")
    for same in (ns.Explainer(tree(), X), ns.Explainer.load(tmp_path / "saved")):
        assert ns.concat([e, same(X[1:2])]).model_fingerprint == e.model_fingerprint is not None


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        (EXPLAINER, ns.Explainer(tree(1), X), "models"),  # which agree on every reference
        (EXPLAINER, ns.Explainer(tree(), X[1:]), "backgrounds"),
        (ns.TreeExplainer(tree()), ns.TreeExplainer(tree(1)), "models"),
        (ns.Explainer(lambda r: r["a"], X), ns.Explainer(lambda r: 2 * r["a"], X), "models"),
    ],
)
def test_results_that_do_not_belong_together_are_not_joined(first, second, what):
    parts = [first(X[:2]), second(X[2:4])]
    with pytest.raises(ValueError, match=f"of different {what}"):
        ns.concat(parts)
    unmarked = [replace(e, model_fingerprint=None, background_fingerprint=None) for e in parts]
    assert len(ns.concat(unmarked)) == 4


def test_a_key_that_the_table_lacks_is_named():
    with pytest.raises(ValueError, match="keep names columns that the table lacks: 'key'"):
        EXPLAINER(KEYED, keep="key")
    with pytest.raises(TypeError, match="no names"):
        EXPLAINER(X.to_numpy(), keep="a")
