"""The result of explaining rows."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshap._types import Flags, Floats


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """Shapley values for `n` rows and `m` features, with their errors.

    Shapes gain a last axis of `K` if the model returns `(n, K)`. For rows with several axes, such
    as images, those axes stand in place of `m`.

    Attributes:
        values: `(n, m)` attributions.
        base_values: `(n,)`, the value of the empty coalition.
        predictions: `(n,)`, equal to `base_values` plus the sum of the row's values.
        sampling_error: as `values`; the standard error against the exact answer for this
            background, and 0 if that is what `values` holds.
        background_error: as `values`; the standard error from the background being a sample.
            Infinite where one reference holds all the weight, and None if it was not computed.
        effective_references: `(n,)`, `1 / Σ w²`.
        bandwidth: `(n,)`, or `(n, columns)` with one for each column; infinite for marginal SHAP.
        converged: `(n,)`, whether `tol` was met; all true without `tol`.
        model_rows: the rows that the model was given in the call.
        data: the explained rows, as given.
        feature_names: one for each feature, or group of features.
        output_names: one for each output; None if the model returns `(n,)`.
        variant: "marginal", "neighbourhood", "anti-neighbourhood" or "smoothed".
        output: what is explained: "model output", "log odds", "raw score" or "probability".
        index: the row labels of the explained frame, if it had any.
        column_names: one for each column of `data`.
        column_players: the feature that each column belongs to.
        categorical: whether each column counts as categorical for distance.
        offset: for Smoothed SHAP, the real predictions less `predictions`, if they were given.
    """

    values: Floats
    base_values: Floats
    predictions: Floats
    sampling_error: Floats
    background_error: Floats | None
    effective_references: Floats
    bandwidth: Floats
    converged: Flags
    model_rows: int
    data: Any
    feature_names: list[str]
    output_names: list[str] | None
    variant: str
    output: str
    index: Any
    column_names: list[str]
    column_players: NDArray[np.uint32]
    categorical: Flags
    offset: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and high ends of a confidence interval that takes in both errors."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        if self.background_error is None:
            raise ValueError(
                "this explanation has no background_error; "
                "call TreeExplainer with background_error=True to get one"
            )
        z = NormalDist().inv_cdf((1 + level) / 2)
        half = z * np.hypot(self.sampling_error, self.background_error)
        return self.values - half, self.values + half
