"""`shap.explainers`: the same classes, also under their short names. Others are shap's own."""

from typing import Any as _Any

from nearshap._support import options as _options
from nearshap.compat._deep import DeepExplainer
from nearshap.compat._functions import ExactExplainer, PermutationExplainer
from nearshap.compat._kernel import KernelExplainer, SamplingExplainer
from nearshap.compat._linear import LinearExplainer
from nearshap.compat._trees import TreeExplainer

Deep, Exact, Kernel, Linear = DeepExplainer, ExactExplainer, KernelExplainer, LinearExplainer
Permutation, Sampling, Tree = PermutationExplainer, SamplingExplainer, TreeExplainer


def __getattr__(name: str) -> _Any:
    if name.startswith("__"):
        raise AttributeError(f"module 'nearshap.compat.explainers' has no attribute {name!r}")
    return getattr(_options.import_extra("shap.explainers", extra="shap"), name)
