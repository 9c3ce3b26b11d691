"""`compat.patch()` puts nearshap inside shap's own classes."""

import inspect
import io
import pickle
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pytest
import shap
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from shap import TreeExplainer as ImportedBefore
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import nearshap as ns
import reference
from nearshap import compat
from nearshap._support.versions import older_than

X = np.random.default_rng(0).normal(size=(60, 5))
Y = X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3]
FOREST = RandomForestRegressor(5, max_depth=5, random_state=0).fit(X, Y)
BOOSTER = LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1).fit(X, Y > 0)
B, ROWS = X[:8], X[50:53]


def three_way(rows):
    return np.tanh(rows[:, 0] * rows[:, 1] * rows[:, 2]) + rows[:, 3]


@pytest.fixture
def calls(monkeypatch):
    """Has an entry for each time that nearshap's engine has run."""
    seen, run = [], ns.Explainer._run
    monkeypatch.setattr(ns.Explainer, "_run", lambda *a: seen.append(1) or run(*a))
    yield seen
    compat.unpatch()


MAKERS = {
    "paths": lambda shap: shap.TreeExplainer(FOREST),
    "trees": lambda shap: shap.Explainer(BOOSTER, B),
    "rescaled": lambda shap: shap.TreeExplainer(BOOSTER, B, model_output="probability"),
    "linear": lambda shap: shap.Explainer(Ridge().fit(X, Y), B),
    "exact": lambda shap: shap.Explainer(three_way, B),
    "exact method": lambda shap: shap.explainers.Exact(FOREST.predict, B),
    "probabilities": lambda shap: shap.ExactExplainer(BOOSTER.predict_proba, B),
    "kernel": lambda shap: shap.KernelExplainer(three_way, B),
}


@pytest.mark.parametrize("name", MAKERS)
def test_shaps_classes_give_what_they_gave_but_on_nearshap(name, calls):
    theirs = MAKERS[name](shap)
    expected = theirs(ROWS)
    assert not calls
    with compat.patch():
        explainer = MAKERS[name](shap)
        results = [explainer(ROWS), MAKERS[name](compat)(ROWS)]
    assert calls
    assert type(explainer) is type(theirs)
    for found in results:
        assert_allclose(found.values, expected.values, atol=1e-6)
        assert_allclose(found.base_values, expected.base_values, atol=1e-6)


@pytest.mark.parametrize("kind", ["PermutationExplainer", "SamplingExplainer"])
def test_sampled_values_have_shaps_shapes_and_are_nearer_the_truth(kind, calls):
    rng = np.random.default_rng(1)
    background, rows = rng.normal(size=(100, 11)), rng.normal(size=(2, 11))

    def model(rows):
        return np.tanh(rows[:, :4].prod(axis=1) + rows[:, 4:].sum(axis=1))

    truth = ns.Explainer(model, background, method="exact")(rows).values
    theirs = getattr(shap, kind)(model, background)(rows)
    with compat.patch():
        ours = getattr(shap, kind)(model, background)(rows)
    assert np.shape(ours.base_values) == np.shape(theirs.base_values)
    assert np.linalg.norm(ours.values - truth) < np.linalg.norm(theirs.values - truth)


def test_a_models_own_method_is_not_called_on_mixed_rows(monkeypatch):
    model, asked, predict = SVR().fit(X, Y), [], SVR._dense_predict
    monkeypatch.setattr(SVR, "_dense_predict", lambda s, r: asked.append(len(r)) or predict(s, r))
    values = compat.ExactExplainer(model.predict, X).shap_values(ROWS)
    assert sum(asked) < 200
    assert_allclose(values, reference.shapley(model.predict, ROWS, X), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (BOOSTER, Y > 0),
        (LGBMRegressor(objective="regression", min_child_samples=3, verbose=-1).fit(X, Y), Y),
    ],
)
def test_the_loss_is_shaps(model, y):
    ours, theirs = (
        each.TreeExplainer(model, B, model_output="log_loss") for each in (compat, shap)
    )
    assert_allclose(ours.shap_values(X, 1.0 * y), theirs.shap_values(X, 1.0 * y), atol=1e-5)
    assert_allclose(ours.expected_value(1), theirs.expected_value(1), atol=1e-6)
    with pytest.raises(ValueError, match="needs a number as y"):
        ours.shap_values(X)


def test_it_reaches_earlier_imports_and_is_undone(calls):
    before = {kind: dict(vars(kind)) for kind in (shap.TreeExplainer, shap.SamplingExplainer)}
    compat.patch()
    with compat.patch():
        pass
    explainer = ImportedBefore(FOREST, B)
    values, count = explainer.shap_values(ROWS), len(calls)
    assert count
    compat.unpatch()
    assert all(dict(vars(kind)) == members for kind, members in before.items())
    assert_allclose(explainer.shap_values(ROWS), values, atol=1e-6)
    assert len(calls) == count


def test_explainers_keep_shaps_attributes_and_files(calls):
    with compat.patch():
        trees, exact, file = shap.TreeExplainer(FOREST), shap.Explainer(three_way, B), io.BytesIO()
        content = pickle.dumps(shap.TreeExplainer(FOREST))
        assert len(trees.model.trees) == 5
        assert not hasattr(trees, "no_such_name")
        exact.save(file)
        loaded = shap.Explainer.load(io.BytesIO(file.getvalue()))
        assert_allclose(loaded(ROWS).values, exact(ROWS).values)
        values = trees.shap_values(ROWS)
    assert b"nearshap." not in content
    assert_allclose(pickle.loads(content).shap_values(ROWS), values, atol=1e-9)


def test_shap_still_refuses_and_warns_as_it_did(calls):
    with compat.patch():
        if not older_than("shap", "0.47"):  # which brought the warning
            with pytest.warns(FutureWarning, match="interventional"):
                shap.TreeExplainer(FOREST, feature_perturbation="interventional")
        with pytest.raises(shap.utils._exceptions.InvalidModelError):
            shap.TreeExplainer(
                GradientBoostingClassifier(n_estimators=2, init="zero").fit(X, Y > 0)
            )


def test_what_nearshap_lacks_goes_to_shap_with_one_warning(calls):
    expected = shap.TreeExplainer(FOREST).shap_values(ROWS, approximate=True)
    for module in (shap, compat):
        with compat.patch(), warnings.catch_warnings(record=True, action="always") as seen:
            explainer = module.TreeExplainer(FOREST)
            for _ in range(2):
                assert_allclose(explainer.shap_values(ROWS, approximate=True), expected)
                if "approximate" in inspect.signature(shap.TreeExplainer.__call__).parameters:
                    assert_allclose(explainer(ROWS, approximate=True).values, expected)
        assert ["approximate" in str(each.message) for each in seen] == [True]


def test_a_subclass_keeps_its_own_estimator(calls):
    class Own(shap.KernelExplainer):
        def explain(self, instance, **options):
            return np.arange(5.0)

    with compat.patch(), pytest.warns(ns.NearshapWarning, match="Own works out values"):
        assert Own(three_way, B).shap_values(ROWS[0]).tolist() == [0, 1, 2, 3, 4]


def test_bad_input_is_never_handed_over(calls):
    with compat.patch(), pytest.raises(ValueError, match="shape"):
        shap.TreeExplainer(FOREST, B).shap_values(ROWS[:, :4])


def test_it_holds_in_joblibs_workers_and_only_while_it_holds_here(calls):
    def is_patched():
        import shap

        return hasattr(shap.KernelExplainer.shap_values, "__wrapped__")

    def in_workers():
        return set(joblib.Parallel(2)(joblib.delayed(is_patched)() for _ in range(4)))

    with compat.patch():
        assert in_workers() == {True}
    assert in_workers() == {False}


def test_a_script_runs_patched_with_its_own_arguments(tmp_path):
    (tmp_path / "beside.py").write_text("from shap import KernelExplainer as Kind")
    (tmp_path / "job.py").write_text(
        "import sys, beside\n"
        "print(__name__, sys.argv[1:], hasattr(beside.Kind.shap_values, '__wrapped__'))"
    )
    command = [sys.executable, "-m", "nearshap.compat", tmp_path / "job.py", "-m", "--help"]
    assert subprocess.check_output(command, text=True) == "__main__ ['-m', '--help'] True\n"


@pytest.mark.parametrize("kind", ["ExactExplainer", "PermutationExplainer", "SamplingExplainer"])
def test_values_need_no_shap(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    values = getattr(compat, kind)(three_way, B).shap_values(ROWS)
    assert_allclose(values, reference.shapley(three_way, ROWS, B), atol=1e-9)


@pytest.mark.parametrize("kind", [xgboost.XGBClassifier, xgboost.XGBRFClassifier])
def test_the_base_value_fits_the_values_even_once_shap_has_read_the_trees(kind):
    table = np.random.default_rng(0).normal(size=(100, 4))
    model = kind(n_estimators=5, subsample=0.5).fit(table, table[:, 0] > 0.5)
    with compat.patch():
        explainer = shap.TreeExplainer(model)
        values = explainer.shap_values(table)
        assert explainer.model.trees
    margins = model.predict(table, output_margin=True)
    np.testing.assert_allclose(explainer.expected_value + values.sum(1), margins, atol=1e-5)


def test_a_tree_explainer_that_shaps_front_door_chose_can_hand_over():
    table = np.random.default_rng(0).normal(size=(30, 4))
    model = DecisionTreeRegressor(max_depth=3).fit(table, table[:, 0] * table[:, 1])
    expected = shap.Explainer(model).shap_values(table, approximate=True)
    with compat.patch(), pytest.warns(ns.NearshapWarning, match="approximate"):
        found = shap.Explainer(model).shap_values(table, approximate=True)
    np.testing.assert_array_equal(found, expected)
