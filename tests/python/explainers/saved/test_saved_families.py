"""Every family of readable model is saved, and gives the same values when it is loaded."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, svm
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import nearshap as ns

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def people(count, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(0, spread, count)),
            "home": rng.choice(["owns", "rents", "boat"], count),
            "debt": rng.gamma(2, spread, count).round(1) + 0.1,
        }
    )


TRAIN, NEW = people(150, 0), people(12, 1, spread=2.0)
SCORE = TRAIN["income"].fillna(2) * (TRAIN["home"] == "rents") + np.sqrt(TRAIN["debt"])
THREE = pd.qcut(SCORE, 3, labels=False).map({0: "low", 1: "middle", 2: "high"})
TWO = THREE == "high"


def behind(*last, numbers=(steps.StandardScaler,)):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), *(n() for n in numbers)), ["income"]),
        (make_pipeline(*(n() for n in numbers)), ["debt"]),
        (steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["home"]),
    )
    return make_pipeline(columns, *last)


def logistic():
    return linear_model.LogisticRegression()


def tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


MODELS = {
    "ridge": (behind(linear_model.Ridge()), SCORE),
    "logistic": (behind(logistic()), THREE),
    "polynomial": (behind(steps.PolynomialFeatures(2), linear_model.Ridge()), SCORE),
    "splines": (behind(logistic(), numbers=(steps.StandardScaler, steps.SplineTransformer)), TWO),
    "trees behind PCA": (behind(PCA(3), tree()), TWO),
    "support vectors": (behind(svm.SVR()), SCORE),
    "calibrated": (CalibratedClassifierCV(behind(svm.SVC()), cv=2, method="isotonic"), TWO),
    "perceptron": (behind(MLPClassifier((5, 4), max_iter=30, random_state=0)), THREE),
    "naive Bayes": (behind(naive_bayes.GaussianNB(var_smoothing=0.01)), TWO),
    "stack": (behind(ensemble.StackingClassifier([("a", tree()), ("b", logistic())], cv=2)), TWO),
    "bagging": (behind(ensemble.BaggingClassifier(logistic(), 3, max_features=3)), TWO),
}


def assert_as_before(explainer, folder, rows=NEW, atol=1e-7, **options):
    explainer.save(folder / "saved.trees")
    loaded = pickle.loads(pickle.dumps(type(explainer).load(folder / "saved.trees")))
    found, expected = loaded(rows, **options), explainer(rows, **options)
    for name in ("values", "base_values", "predictions", "sampling_error"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-7, atol)
    for name in ("feature_names", "output_names", "output_name", "output", "method", "tol"):
        assert getattr(found, name) == getattr(expected, name)
    return loaded


@pytest.mark.parametrize("name", MODELS)
def test_each_family_gives_the_same_values(name, tmp_path):
    model, target = MODELS[name]
    explainer = ns.Explainer(model.fit(TRAIN, target), TRAIN[:30])
    assert_as_before(explainer, tmp_path, NEW.assign(home=["castle", "rents"] * 6))


@pytest.mark.parametrize(
    "numbers",
    [
        (lambda: steps.FunctionTransformer(np.log1p), steps.RobustScaler),
        (lambda: steps.MinMaxScaler(clip=True),),
        (steps.StandardScaler, steps.PowerTransformer),
        (lambda: steps.QuantileTransformer(n_quantiles=100),),
        (steps.MaxAbsScaler, lambda: steps.Binarizer(threshold=0.2)),
    ],
    ids=["logarithm", "clipped", "power", "quantiles", "binary"],
)
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-8), ("float32", 1e-4)])
def test_a_linear_model_follows_each_steps_curve(numbers, dtype, atol, tmp_path):
    train, new = (rows.astype({"income": dtype, "debt": dtype}) for rows in (TRAIN, NEW))
    model = behind(linear_model.Ridge(), numbers=numbers).fit(train, SCORE)
    assert_as_before(ns.Explainer(model, train[:30]), tmp_path, pd.concat([new, train]), atol)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (TWO, {"outputs": [1, 0]}),
        (TWO, {"outputs": 0, "link": "logit"}),
        (TWO, {"output": "raw", "output_names": ["risk"]}),
        (THREE, {"outputs": "top"}),
        (THREE, {"outputs": ["low", "high"], "groups": {"money": ["income", "debt"]}}),
    ],
)
def test_the_options_are_kept(target, options, tmp_path):
    explainer = ns.Explainer(behind(logistic()).fit(TRAIN, target), TRAIN[:30], **options)
    assert_as_before(explainer, tmp_path, budget=400, seed=3)


def test_an_explainable_boosting_machine_is_saved(tmp_path):
    glassbox = pytest.importorskip("interpret.glassbox")
    model = glassbox.ExplainableBoostingRegressor(
        max_rounds=5, outer_bags=1, smoothing_rounds=2, interactions=[(1, 2)], n_jobs=1
    )
    train, new = TRAIN.fillna(1), NEW.assign(home=["castle", "rents"] * 6)
    assert_as_before(ns.Explainer(model.fit(train, SCORE), train[:2]), tmp_path, new)


def test_each_class_opens_its_own_files_and_explainer_any_with_a_background(tmp_path):
    path, model = tmp_path / "saved.trees", behind(logistic()).fit(TRAIN, TWO)
    linear = ns.LinearExplainer(model, TRAIN[:30], output="probability")
    assert isinstance(assert_as_before(linear, tmp_path), ns.LinearExplainer)
    np.testing.assert_allclose(ns.Explainer.load(path)(NEW).values, linear(NEW).values, atol=1e-9)
    with pytest.raises(ValueError, match=r"LinearExplainer\.load"):
        ns.TreeExplainer.load(path)


def test_a_loaded_tree_explainer_takes_offsets(tmp_path):
    model = behind(LGBMRegressor(objective="poisson", n_estimators=3, verbose=-1, n_jobs=1))
    explainer = ns.TreeExplainer(model.fit(TRAIN, SCORE), TRAIN[:9], output="prediction")
    assert_as_before(explainer, tmp_path, offset=np.linspace(0, 1, len(NEW)))


def test_a_black_box_a_refitted_model_and_an_unknown_curve_are_refused(tmp_path):
    path, X = tmp_path / "saved.trees", TRAIN[["debt"]]
    with pytest.raises(ValueError, match=r"(?s)black box.*a function can only be called"):
        ns.Explainer(lambda rows: rows["debt"], X).save(path)
    explainer = ns.Explainer(model := linear_model.Ridge().fit(X, SCORE), X)
    model.fit(X, -SCORE)
    with pytest.raises(ValueError, match="has changed"):
        explainer.save(path)
    normal = steps.QuantileTransformer(n_quantiles=9, output_distribution="normal")
    with pytest.raises(ValueError, match="QuantileTransformer step before a model other than"):
        ns.Explainer(make_pipeline(normal, model).fit(X, SCORE), X).save(path)


def shops(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "town": rng.choice(list("abcdefg"), count),
            "kind": rng.choice([3, 10, 11, 40], count),
            "open": rng.choice(["day", "night"], count),
            "size": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
        }
    )
    three_way = (frame["town"] < "d") * (frame["kind"] > 10) * (frame["size"] > 0)
    return frame, three_way + 0.3 * (frame["open"] == "day") + rng.normal(0, 0.1, count) > 0.3


def catboost(frame, labels):
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    categories = ["town", "kind", "open"]
    return CatBoostClassifier(220, depth=4, cat_features=categories, **options).fit(frame, labels)


@pytest.mark.parametrize("output", ["raw", "probability"])
def test_catboosts_categories_and_their_combinations_are_saved(output, tmp_path):
    frame, labels = shops(400, 0)
    explainer = ns.Explainer(catboost(frame, labels), frame, output=output)
    assert "combinations" in str(explainer.route)
    rows = shops(6, 1)[0].assign(town=[*"abcdz", "y"], kind=[3, 10, 7, 11, -5, 40])
    assert_as_before(explainer, tmp_path, rows, budget=100_000)


def test_a_background_that_does_not_name_all_of_catboosts_categories_is_refused(tmp_path):
    frame, labels = shops(400, 0)
    explainer = ns.Explainer(catboost(frame, labels), frame[frame["town"] != "c"])
    with pytest.raises(ValueError, match="lacks some of those in column 'town'"):
        explainer.save(tmp_path / "saved.trees")
    assert not list(tmp_path.iterdir())
