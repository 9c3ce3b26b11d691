"""Explains a model of diabetes progression with marginal and Neighbourhood SHAP."""

import time

from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split

import nearshap as ns

data = load_diabetes(scaled=False)
train, test, target, _ = train_test_split(data.data, data.target, random_state=0)
model = GradientBoostingRegressor(random_state=0).fit(train, target)
explainer = ns.Explainer(model.predict, train, feature_names=data.feature_names)

for question, neighbourhood in (
    ("Why does this patient's prediction differ from the average patient's?", None),
    ("Why does it differ from those of similar patients?", ns.Neighbourhood()),
):
    start = time.perf_counter()
    explanation = explainer(test, neighbourhood=neighbourhood)
    seconds = time.perf_counter() - start
    print(f"{question}\n\n{explanation[0]}\n")
    print(f"All {len(test)} patients, against {len(train)} references, took {seconds:.1f} s.\n")
