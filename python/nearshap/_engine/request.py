"""The options of one call, checked once for every explainer."""

from dataclasses import dataclass

import numpy as np

from nearshap._core import engine as core
from nearshap._results.provenance import Provenance
from nearshap._support.options import integer, positive, seed_value
from nearshap._weighting.variants import Variants

# An estimator's accuracy if the call sets none. Chosen: a row's leading values are then sure to
# about two digits, which is as far as a background of some thousand rows determines them.
DEFAULT_TOL = 0.02


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options as `Explainer.__call__` describes them. None is the default.

    Attributes:
        interactions: the players whose interactions are wanted beside the values.
        provenance, kept: for the result: its model, and the kept columns of the rows.
    """

    budget: int | None = None
    tol: float | None = None
    seed: int = 0
    select: int | None = None
    penalty: float | None = None
    background_error: bool = True
    progress: bool | None = None
    interactions: tuple[int, ...] = ()
    provenance: Provenance = Provenance()  # noqa: RUF009 (it is frozen)
    kept: object = None

    def __post_init__(self) -> None:
        checked = vars(self)
        checked["seed"] = seed_value(self.seed)
        if self.budget is not None:
            checked["budget"] = integer("budget", self.budget, most=core.MOST_BUDGET)
        if self.select is not None:
            checked["select"] = min(integer("select", self.select), core.MOST_PLAYERS)
        for name in ("tol", "penalty"):
            if checked[name] is not None:
                checked[name] = positive(name, checked[name])
        if not isinstance(self.background_error, bool | np.bool_):
            raise TypeError(
                f"background_error must be True or False; got {self.background_error!r}"
            )
        if not isinstance(self.progress, bool | None):
            raise TypeError(f"progress must be True, False or None; got {self.progress!r}")

    def core_options(
        self, variants: Variants, method: str = "sampling", *, logit: bool = False
    ) -> core.Options:
        options = core.Options(
            method,
            logit,
            variants.over == "dropped",
            self.budget or 0,
            self.tol or 0.0,
            self.seed,
            self.select or 0,
            self.penalty or 0.0,
        )
        if self.interactions:
            options.interactions = list(self.interactions)
        return options
