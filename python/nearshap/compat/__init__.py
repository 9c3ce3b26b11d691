"""shap's explainers, with shap's arguments and shapes, computed by nearshap.

`import nearshap.compat as shap` keeps a script working. A model or option that nearshap lacks goes
to shap, with one warning. Any other name, such as `summary_plot`, is looked up in shap itself.
`patch()` reaches the tools that import shap themselves.
"""

from typing import Any as _Any

from nearshap._support import options as _options
from nearshap.compat import explainers
from nearshap.compat._deep import DeepExplainer
from nearshap.compat._explainer import Explainer
from nearshap.compat._functions import ExactExplainer, PermutationExplainer
from nearshap.compat._kernel import KernelExplainer, SamplingExplainer
from nearshap.compat._linear import LinearExplainer
from nearshap.compat._patch import patch, unpatch
from nearshap.compat._summaries import kmeans, sample
from nearshap.compat._trees import TreeExplainer

__all__ = [
    "DeepExplainer",
    "ExactExplainer",
    "Explainer",
    "KernelExplainer",
    "LinearExplainer",
    "PermutationExplainer",
    "SamplingExplainer",
    "TreeExplainer",
    "explainers",
    "kmeans",
    "patch",
    "sample",
    "unpatch",
]


def __getattr__(name: str) -> _Any:
    if name.startswith("_") and name != "__version__":
        raise AttributeError(f"module 'nearshap.compat' has no attribute {name!r}")
    return getattr(_options.import_extra("shap", extra="shap"), name)
