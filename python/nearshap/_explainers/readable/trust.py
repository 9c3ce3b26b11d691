"""When a call of a few rows needs no check, which would take longer than explaining them."""

import operator
from typing import Any

import numpy as np

from nearshap._data import Rows
from nearshap._explainers.pipelines.unwrap import unwrap
from nearshap._explainers.readable.features import Features
from nearshap._explainers.readable.readers.trees import only_model
from nearshap._explainers.readable.target import Target
from nearshap._explainers.trees.readers.structure import Split
from nearshap._support.types import Floats
from nearshap._support.versions import is_instance

# With more rows than this the check is a small part of a call. Chosen, not tuned.
_MOST_ROWS = 16


class Trust:
    """A reading of one library's trees is a whole copy of them, and scikit-learn's own steps run.

    Once it has passed a check, it holds for finite features for as long as nothing is fitted again.
    A library gives its attributes new objects when it fits, or else adds rounds.
    """

    def __init__(self, target: Target, features: Features | None = None) -> None:
        """A model with steps is trusted only if its `features` are given, and so stay the same."""
        self._model = target.model.function.model
        self._state: list[object] = []
        self._rounds: int | None = None
        read, has_steps = only_model(target.reading), bool(target.reading.sources[0].steps)
        # For a model with steps that can be trusted, the table whose dtypes they were checked on.
        self._references = None
        if has_steps and features and features.row_wise and not (features.users or features.teams):
            self._references = features.background.rows
        applies = (
            read is not None
            and read.link is not None
            and (not has_steps or self._references is not None)
            and not np.any(read.trees.split == Split.IN_SET)
        )
        self._final = unwrap(self._model).final if applies else None

    def renew(self) -> None:
        """Call it when a check has passed."""
        if self._final is not None and (rounds := _rounds(self._final)) is not None:
            self._rounds, self._state = rounds, self._held(self._model)

    def covers(self, rows: Rows, features: Floats) -> bool:
        if not self._state or len(rows) > _MOST_ROWS or not self._are_plain(rows):
            return False
        held = self._held(self._model)
        same = len(held) == len(self._state) and all(map(operator.is_, held, self._state))
        return same and _rounds(self._final) == self._rounds and bool(np.isfinite(features).all())

    def _are_plain(self, rows: Rows) -> bool:
        """Floats; or, for steps, in the very dtypes that were checked."""
        if self._references is not None:
            return rows.recast(self._references) is self._references
        return rows.number_dtype is not None and rows.number_dtype.kind == "f"

    def _held(self, part: object) -> list[object]:
        """An object, with the attributes of every estimator in it down to the final one."""
        if part is self._final:
            return [part, *vars(part).values()]
        if isinstance(part, list | tuple):
            return [each for item in part for each in self._held(item)]
        if hasattr(part, "get_params"):
            return [part, *self._held(list(vars(part).values()))]
        return [part]


def _rounds(model: Any) -> int | None:
    """What a library can add to a model in place; None if it may change it in other ways too."""
    if is_instance(model, "xgboost", "XGBModel"):
        model = model.get_booster()
    if is_instance(model, "xgboost", "Booster"):
        return int(model.num_boosted_rounds())
    if is_instance(model, "lightgbm", "LGBMModel"):
        model = model.booster_
    if is_instance(model, "lightgbm", "Booster"):
        return int(model.current_iteration())
    if type(model).__module__.startswith(("sklearn.tree.", "sklearn.ensemble.")):
        return len(getattr(model, "estimators_", getattr(model, "_predictors", ())))
    return None
