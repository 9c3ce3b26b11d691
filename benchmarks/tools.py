"""Tools that import shap themselves, as they are and under `compat.patch()`.

The seconds are those spent inside shap's explainers, their constructors included.
"""

import contextlib
import io
import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearshap as ns
from benchmarks.helpers import datasets
from benchmarks.helpers.measure import print_table, relative_error, rounded
from benchmarks.helpers.workloads import Array

_TIMED = ("__init__", "__call__", "shap_values", "supports_model_with_masker")
_KINDS = ("Explainer", "TreeExplainer", "PermutationExplainer", "ExactExplainer", "LinearExplainer")
# Sampled values are compared with the truth on so many rows, from this budget.
_SCORED_ROWS, _TRUTH_BUDGET = 20, 1_000_000


@dataclass
class Watch:
    """The time in shap's explainers, and the explainer, rows and values of their first call."""

    seconds: float = 0.0
    calls: list[tuple[Any, Any, Array]] = field(default_factory=list)
    _depth: int = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for kind in (getattr(shap, name) for name in _KINDS):
                for name in set(_TIMED) & set(vars(kind)):
                    timed = self._timed(getattr(kind, name))
                    new = (
                        staticmethod(timed) if isinstance(vars(kind)[name], staticmethod) else timed
                    )
                    stack.enter_context(mock.patch.object(kind, name, new))
            yield

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def timed(*arguments: Any, **options: Any) -> Any:
            start, self._depth = time.perf_counter(), self._depth + 1
            try:
                result = method(*arguments, **options)
            finally:
                self._depth -= 1
                self.seconds += (time.perf_counter() - start) * (self._depth == 0)
            if self._depth == 0 and hasattr(result, "shape"):
                self.calls.append((*arguments[:2], getattr(result, "values", result)))
            return result

        return timed


def _compas() -> tuple[pd.DataFrame, Any]:
    frame = datasets.load("compas").dropna().reset_index(drop=True)
    X = frame.drop(columns=["is_recid", "two_year_recid", "score_text"])
    X = pd.get_dummies(X, drop_first=True, dtype=float).astype(float)
    return X.rename(columns=lambda name: "".join(filter(str.isalnum, name))), frame[
        "two_year_recid"
    ]


def _booster(X: pd.DataFrame, y: Any) -> Any:
    return LGBMClassifier(verbose=-1, random_state=0).fit(X, y)


def _network(X: pd.DataFrame, y: Any) -> Any:
    return make_pipeline(StandardScaler(), MLPClassifier(max_iter=30, random_state=0)).fit(X, y)


def _forest(X: pd.DataFrame, y: Any) -> Any:
    return RandomForestClassifier(max_depth=8, random_state=0).fit(X, y)


def by_mlflow(fit: Callable[..., Any], rows: int) -> Callable[[], object]:
    import mlflow

    X, y = _compas()
    mlflow.set_tracking_uri(f"sqlite:///{os.getcwd()}/runs.db")
    logged = mlflow.sklearn.log_model(
        fit(X, y), name="model", serialization_format="cloudpickle", pip_requirements=[]
    )
    options = {"explainability_nsamples": rows, "ignore_exceptions": False}
    return lambda: mlflow.models.evaluate(
        logged.model_uri,
        X.assign(y=y),
        targets="y",
        model_type="classifier",
        evaluator_config=options,
    )


def by_probatus() -> Callable[[], object]:
    from probatus.feature_elimination import ShapRFECV

    X, y = _compas()
    model = LGBMClassifier(verbose=-1, random_state=0)
    return lambda: ShapRFECV(model, step=0.5, cv=3, n_jobs=1, random_state=0).fit_compute(X, y)


def by_shapash(fit: Callable[..., Any], rows: int) -> Callable[[], object]:
    from shapash import SmartExplainer

    X, y = _compas()
    model = fit(X, y)
    return lambda: SmartExplainer(model).compile(X[:rows])


def by_darts(name: str, rows: int) -> Callable[[], object]:
    from darts import TimeSeries, explainability, models

    series = TimeSeries.from_values(datasets.load("bike_hour")["cnt"].to_numpy(float)[:6000] / 100)
    if name == "booster":
        model = models.LightGBMModel(lags=24, output_chunk_length=3, verbose=-1, random_state=0)
    else:
        model = models.SKLearnModel(lags=24, model=MLPRegressor(max_iter=50, random_state=0))
    model.fit(series)
    return lambda: explainability.ShapExplainer(model).explain(series[-rows - 24 :])


# Each makes the work, which is the user's own call of the tool.
_JOBS: dict[str, Callable[[], Callable[[], object]]] = {
    "MLflow `evaluate`, a booster": lambda: by_mlflow(_booster, 2000),
    "MLflow `evaluate`, a network in a Pipeline": lambda: by_mlflow(_network, 200),
    "probatus `ShapRFECV`, a booster": by_probatus,
    "shapash `compile`, a forest": lambda: by_shapash(_forest, 5000),
    "shapash `compile`, a network in a Pipeline": lambda: by_shapash(_network, 200),
    "darts `ShapExplainer`, a booster": lambda: by_darts("booster", 5000),
    "darts `ShapExplainer`, a network": lambda: by_darts("network", 200),
}


def run(work: Callable[[], object], *, patched: bool) -> Watch:
    watch, quiet = Watch(), io.StringIO()
    with ns.compat.patch() if patched else contextlib.nullcontext(), watch.watching():  # noqa: SIM117
        with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
            work()
    return watch


def agreement(theirs: Watch, ours: Watch) -> str:
    (explainer, rows, before), (_, _, after) = theirs.calls[0], ours.calls[0]
    if isinstance(explainer, shap.TreeExplainer):
        assert relative_error(after, before) < 1e-5
        return "equal"
    truth = ns.compat.PermutationExplainer(explainer.model, explainer.masker, seed=1)(
        rows[:_SCORED_ROWS], max_evals=_TRUTH_BUDGET // len(explainer.masker.data), silent=True
    ).values
    errors = [relative_error(values[:_SCORED_ROWS], truth) for values in (after, before)]
    return f"error {errors[0]:.1%}, for shap's {errors[1]:.1%}"


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "shap's own .* takes over")
    # numba compiles shap's loops in a first call, which is not counted.
    shap.Explainer(lambda rows: rows.sum(axis=1), np.eye(11))(np.eye(11)[:1], silent=True)
    lines = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, make in _JOBS.items():
            work = make()
            theirs, ours = run(work, patched=False), run(work, patched=True)
            gain = rounded(theirs.seconds / ours.seconds)
            lines.append([name, theirs.seconds, ours.seconds, gain, agreement(theirs, ours)])
    print_table(
        "Explaining inside a tool", ["Job", "shap s", "Patched s", "Speed-up", "Values"], lines
    )


if __name__ == "__main__":
    main()
