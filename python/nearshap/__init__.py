"""Fast Shapley explanations for any model, with neighbourhoods and error bars."""

import importlib
from typing import TYPE_CHECKING, Any

from nearshap._data import Summary
from nearshap._explainers.blackbox.learning.surrogate import Surrogate
from nearshap._explainers.explainer import Explainer
from nearshap._results.concat import concat
from nearshap._results.explanation import Explanation
from nearshap._results.sweep import Sweep
from nearshap._results.version import VERSION
from nearshap._support.warnings import (
    ClippedProbabilityWarning,
    FewReferencesWarning,
    LongJobWarning,
    NearshapWarning,
    NoisyModelWarning,
)
from nearshap._weighting.neighbourhood import Neighbourhood

if TYPE_CHECKING:
    from nearshap import compat, distributed, metrics, plots
    from nearshap._data.summarising import kmeans, sample
    from nearshap._explainers.change import explain_change
    from nearshap._explainers.context import ContextExplainer
    from nearshap._explainers.deep import DeepExplainer
    from nearshap._explainers.difference import explain_difference
    from nearshap._explainers.linear_explainer import LinearExplainer
    from nearshap._explainers.local import Lime, LocalLinear
    from nearshap._explainers.loss_importance import loss_importance
    from nearshap._explainers.media import ImageExplainer, TextExplainer
    from nearshap._explainers.one_call import explain
    from nearshap._explainers.smoother.smoother import Smoother, Tuning
    from nearshap._explainers.tree_explainer import TreeExplainer
    from nearshap._results.interactions import Interactions, MeanInteractions
    from nearshap._results.loading import load
    from nearshap._results.local_fit import LocalFit
    from nearshap._results.report import report

__version__ = VERSION

# Names that load on first use, to keep `import nearshap` quick: each with its module.
_LAZY: dict[str, str] = {
    "ContextExplainer": "_explainers.context",
    "DeepExplainer": "_explainers.deep",
    "ImageExplainer": "_explainers.media",
    "TextExplainer": "_explainers.media",
    "LinearExplainer": "_explainers.linear_explainer",
    "explain": "_explainers.one_call",
    "explain_change": "_explainers.change",
    "explain_difference": "_explainers.difference",
    "loss_importance": "_explainers.loss_importance",
    "Interactions": "_results.interactions",
    "MeanInteractions": "_results.interactions",
    "Lime": "_explainers.local",
    "LocalFit": "_results.local_fit",
    "LocalLinear": "_explainers.local",
    "Smoother": "_explainers.smoother.smoother",
    "TreeExplainer": "_explainers.tree_explainer",
    "Tuning": "_explainers.smoother.smoother",
    "report": "_results.report",
    "load": "_results.loading",
    "distributed": "distributed",
    "metrics": "metrics",
    "compat": "compat",
    "kmeans": "_data.summarising",
    "sample": "_data.summarising",
    "plots": "plots",
}

__all__ = [
    "ClippedProbabilityWarning",
    "ContextExplainer",
    "DeepExplainer",
    "Explainer",
    "Explanation",
    "FewReferencesWarning",
    "ImageExplainer",
    "Interactions",
    "Lime",
    "LinearExplainer",
    "LocalFit",
    "LocalLinear",
    "LongJobWarning",
    "MeanInteractions",
    "NearshapWarning",
    "Neighbourhood",
    "NoisyModelWarning",
    "Smoother",
    "Summary",
    "Surrogate",
    "Sweep",
    "TextExplainer",
    "TreeExplainer",
    "Tuning",
    "compat",
    "concat",
    "distributed",
    "explain",
    "explain_change",
    "explain_difference",
    "kmeans",
    "load",
    "loss_importance",
    "metrics",
    "plots",
    "report",
    "sample",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'nearshap' has no attribute {name!r}")
    module = importlib.import_module(f"nearshap.{_LAZY[name]}")
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY})
