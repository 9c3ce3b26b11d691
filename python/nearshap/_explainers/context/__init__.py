"""The sources of a language model's context as players."""

from nearshap._explainers.context.explainer import ContextExplainer

__all__ = ["ContextExplainer"]
