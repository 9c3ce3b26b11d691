"""The one place where the user's model is called."""

from nearshap._explainers.model.dispatch import (
    AsyncModelError,
    awaiting,
    check_cancelled,
    no_waiting,
)
from nearshap._explainers.model.inputs import InputsBackground
from nearshap._explainers.model.model import MOST_CONCURRENCY, Model, shifted
from nearshap._explainers.model.outputs import Origin, check_outputs

__all__ = [
    "MOST_CONCURRENCY",
    "AsyncModelError",
    "InputsBackground",
    "Model",
    "Origin",
    "awaiting",
    "check_cancelled",
    "check_outputs",
    "no_waiting",
    "shifted",
]
