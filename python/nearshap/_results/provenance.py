"""Which model a result came from."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nearshap._results.fingerprint import digest_of
from nearshap._support.versions import is_instance

# A fingerprint takes so many of a model's numbers, to so many bits of the largest. Chosen: a refit
# changes them, and the rounding of another batch or processor seldom does.
_NUMBERS, _BITS = 128, 12


@dataclass(frozen=True)
class Provenance:
    """The fields of a `Record` that have these names."""

    model_class: str | None = None
    model_version: str | None = None
    model_fingerprint: str | None = None

    @classmethod
    def of(cls, model: object, numbers: ArrayLike | None = None) -> Self:
        """`numbers` tell the model from others, as its outputs do. A module has its parameters."""
        owner = getattr(model, "__self__", model)
        named = owner if hasattr(owner, "__qualname__") else type(owner)
        module = getattr(named, "__module__", None) or ""
        version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", None)
        parts = _parameters(getattr(owner, "model", owner)) if numbers is None else [numbers]
        coarse = [_coarse(part) for part in parts]
        return cls(
            f"{module}.{named.__qualname__}",
            version and str(version),
            digest_of("model", coarse) if coarse else None,
        )


def _parameters(module: object) -> Iterable[ArrayLike]:
    if not is_instance(module, "torch.nn", "Module"):
        return []
    parameters = module.parameters()  # type: ignore[attr-defined]
    firsts = (each.detach().flatten()[:_NUMBERS] for each in parameters if not each.is_meta)
    return [each.cpu().double().numpy() for each in firsts]


def _coarse(numbers: ArrayLike) -> ArrayLike:
    flat = np.asarray(numbers, np.float64).ravel()
    some = flat[:: len(flat) // _NUMBERS + 1]
    exponent = np.frexp(np.abs(some).max(initial=0))[1]
    return np.append(np.rint(np.ldexp(some, _BITS - exponent)) + 0.0, exponent)
