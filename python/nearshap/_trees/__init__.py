"""Exact Shapley values for tree models."""

from nearshap._trees.explainer import TreeExplainer

__all__ = ["TreeExplainer"]
