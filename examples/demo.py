"""Explains a model of breast-cancer data with marginal and Neighbourhood SHAP."""
