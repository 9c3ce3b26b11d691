"""Linear models fitted around each explained row."""

from nearshap._local.lime import Lime
from nearshap._local.linear import LocalLinear

__all__ = ["Lime", "LocalLinear"]
