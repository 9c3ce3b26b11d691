"""Fast Shapley explanations for any model, with neighbourhoods and error bars."""

import importlib
from typing import TYPE_CHECKING, Any

from nearshap._data import Summary
from nearshap._explainer import Explainer
from nearshap._explanation import Explanation
from nearshap._neighbourhood import Neighbourhood
from nearshap._results.concat import concat
from nearshap._sweep import Sweep
from nearshap._warnings import ClippedProbabilityWarning, FewReferencesWarning, NearshapWarning

if TYPE_CHECKING:
    from nearshap import compat, distributed, metrics, plots
    from nearshap._backgrounds import kmeans, sample
    from nearshap._deep import DeepExplainer
    from nearshap._local import Lime, LocalLinear
    from nearshap._local_fit import LocalFit
    from nearshap._smoother import Smoother, Tuning
    from nearshap._storage import load
    from nearshap._trees import TreeExplainer

__version__ = "0.1.0"

# Names that load on first use, to keep `import nearshap` quick: each with its module.
_LAZY: dict[str, str] = {
    "DeepExplainer": "_deep",
    "Lime": "_local",
    "LocalFit": "_local_fit",
    "LocalLinear": "_local",
    "Smoother": "_smoother",
    "TreeExplainer": "_trees",
    "Tuning": "_smoother",
    "load": "_storage",
    "distributed": "distributed",
    "metrics": "metrics",
    "compat": "compat",
    "kmeans": "_backgrounds",
    "sample": "_backgrounds",
    "plots": "plots",
}

__all__ = [
    "ClippedProbabilityWarning",
    "DeepExplainer",
    "Explainer",
    "Explanation",
    "FewReferencesWarning",
    "Lime",
    "LocalFit",
    "LocalLinear",
    "NearshapWarning",
    "Neighbourhood",
    "Smoother",
    "Summary",
    "Sweep",
    "TreeExplainer",
    "Tuning",
    "compat",
    "concat",
    "distributed",
    "kmeans",
    "load",
    "metrics",
    "plots",
    "sample",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'nearshap' has no attribute {name!r}")
    module = importlib.import_module(f"nearshap.{_LAZY[name]}")
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY})
