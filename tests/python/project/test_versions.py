"""The oldest supported versions are declared alike everywhere, and an older one is named."""

import importlib
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearshap as ns
from explainers import fitted_trees
from nearshap._support.versions import OLDEST, OLDEST_TRANSFORMERS, older_than

ROOT = Path(__file__).parents[3]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
VERSIONS = dict(OLDEST.values()) | {"transformers": OLDEST_TRANSFORMERS}
TABLE = np.eye(3)


def parts(requirement):
    name, relation, version = re.match(r"([\w-]+)(?:\[.*\])?([>=]=)?([\d.]*)", requirement).groups()
    return name, relation, ".".join([*version.split("."), "0", "0"][:3])


def test_make_test_oldest_pins_every_oldest_version():
    group = [
        parts(each) for each in PROJECT["dependency-groups"]["oldest"] if isinstance(each, str)
    ]
    pinned = {name: version for name, relation, version in group if relation == "=="}
    assert pinned == VERSIONS


def test_every_requirement_asks_for_its_oldest_version():
    project = PROJECT["project"]
    for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
        for name, relation, version in map(parts, requirements):
            assert (name, relation, version) == (name, ">=", VERSIONS.get(name))


def test_the_manual_lists_them():
    page = (ROOT / "docs/installing.md").read_text().lower()
    assert [
        name for name, version in VERSIONS.items() if f"| {name} | {version} |" not in page
    ] == []


def constant(rows):
    return np.ones(rows.shape[0])


def booster(library, name, **options):
    return getattr(importlib.import_module(library), name)(n_estimators=1, **options)


MODELS = {
    "sklearn": lambda: fitted_trees(3),
    "xgboost": lambda: booster("xgboost", "XGBRegressor").fit(TABLE, [0, 1, 2]),
    "lightgbm": lambda: booster("lightgbm", "LGBMRegressor", verbose=-1).fit(TABLE, [0, 1, 2]),
}
USES = {
    "pandas": lambda: ns.Explainer(constant, pd.DataFrame(TABLE)),
    "scipy": lambda: ns.Explainer(constant, sparse.csr_matrix(TABLE)),
    "matplotlib": lambda: ns.plots.bar(ns.Explainer(constant, TABLE)(TABLE)),
    "shap": lambda: ns.Explainer(constant, TABLE)(TABLE).to_shap(),
    "dask": lambda: ns.distributed.explain_dask(ns.Explainer(constant, TABLE), None),
}


@pytest.mark.parametrize("library", [*MODELS, *USES])
def test_an_older_library_is_refused_with_the_version_that_works(library, monkeypatch):
    model = MODELS[library]() if library in MODELS else None
    package, oldest = OLDEST[library]
    monkeypatch.setattr(importlib.import_module(library), "__version__", "0.9rc1+local")
    with pytest.raises(ImportError, match=rf"needs {package} {oldest} or later, but 0\.9rc1"):
        ns.TreeExplainer(model, TABLE) if model is not None else USES[library]()


@pytest.mark.parametrize(
    ("version", "older"),
    [("2.0.3", True), ("2.1", False), ("2.1.0rc1", False), ("2.10.0", False), ("unknown", False)],
)
def test_versions_are_compared_by_their_numbers(version, older, monkeypatch):
    monkeypatch.setattr(pd, "__version__", version)
    assert older_than("pandas", "2.1.0") == older
