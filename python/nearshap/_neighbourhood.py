"""Neighbourhoods: how references are weighted by their distance from the explained row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearshap._core import weighting as core
from nearshap._data import Background
from nearshap._options import one_of, positive
from nearshap._types import Floats
from nearshap._warnings import FewReferencesWarning, warn

Over: TypeAlias = Literal["all", "dropped"]
Scale: TypeAlias = Literal["standard"] | ArrayLike | None

FEW_REFERENCES = 5.0


@dataclass(frozen=True, init=False)
class Neighbourhood:
    """Weights each reference by `exp(-Σ d² / σ²)`, where `d` is its distance in one column.

    Args:
        bandwidth: σ: a number, or one for each column, where `inf` ignores the column. `"auto"`
            finds, for each row, the smallest σ at which the nearest quarter of the references
            holds at most 75% of the weight.
        over: `"all"` measures the distance over all columns. `"dropped"` measures it over the
            columns outside each coalition, and can credit features that the model never reads.
        scale: the unit of each numeric column: `"standard"` for the background's standard
            deviation, `None` for raw units, or one number for each column. In rows with several
            axes, such as images, no column's standard scale is below the root mean square of all.
        max_weight: in place of `"auto"`, find the smallest σ at which no reference holds more
            than this share of the weight.
    """

    bandwidth: Literal["auto"] | float | tuple[float, ...]
    over: Over
    scale: Literal["standard"] | float | tuple[float, ...] | None
    max_weight: float | None

    def __init__(
        self,
        bandwidth: Literal["auto"] | ArrayLike = "auto",
        *,
        over: Over = "all",
        scale: Scale = "standard",
        max_weight: float | None = None,
    ) -> None:
        fields = vars(self)
        fields["bandwidth"] = _word_or_widths("bandwidth", bandwidth, "auto")
        fields["over"] = one_of("over", over, ("all", "dropped"))
        fields["scale"] = None if scale is None else _word_or_widths("scale", scale, "standard")
        fields["max_weight"] = None if max_weight is None else positive("max_weight", max_weight)
        if self.max_weight is not None and self.max_weight >= 1:
            raise ValueError(f"max_weight must lie between 0 and 1; got {max_weight!r}")
        if self.max_weight is not None and self.bandwidth != "auto":
            raise ValueError("max_weight is a rule that finds the bandwidth: give one or the other")


def _word_or_widths(name: str, value: Any, word: str) -> str | float | tuple[float, ...]:
    if isinstance(value, str):
        return one_of(name, value, (word,))
    expected = f"{name} must be {word!r}, a positive number, or one for each column"
    if isinstance(value, Mapping | bool) or value is None:
        raise TypeError(f"{expected}, in the background's order; got {value!r}")
    array = np.asarray(value, dtype=np.float64)
    if array.size == 0 or not (array > 0).all():
        raise ValueError(f"{expected}; got {value!r}")
    return float(array) if array.ndim == 0 else tuple(array.ravel().tolist())


class Variants:
    """The sets of weights that one call serves: one, or marginal and then a sweep's bandwidths.

    Attributes:
        neighbourhoods: one for each variant; None is marginal SHAP.
        core: gives every variant's weights for any row.
    """

    def __init__(
        self, background: Background, neighbourhoods: Sequence[Neighbourhood | None]
    ) -> None:
        last = neighbourhoods[-1]
        if last is not None and not isinstance(last, Neighbourhood):
            raise TypeError(
                f"neighbourhood must be a Neighbourhood or None, such as "
                f"Neighbourhood(bandwidth=1.0); got {last!r}"
            )
        self.neighbourhoods = neighbourhoods
        self.over: Over = "all" if last is None else last.over
        columns = len(background.column_names)
        self.core = core.Weighting(
            background.cells.values,
            background.weights,
            column_scales(background, None if last is None else last.scale),
            background.categorical,
            [_core_bandwidth(near, columns) for near in neighbourhoods],
        )

    @classmethod
    def sweep(
        cls, background: Background, bandwidths: Iterable[Any], over: Over, scale: Scale
    ) -> "Variants":
        if isinstance(bandwidths, str) or not isinstance(bandwidths, Iterable):
            raise TypeError(f"bandwidths must be a list of bandwidths; got {bandwidths!r}")
        near = [Neighbourhood(bandwidth, over=over, scale=scale) for bandwidth in bandwidths]
        if not near:
            raise ValueError("bandwidths is empty: give at least one")
        if any(each.bandwidth == "auto" for each in near):
            raise ValueError("a sweep takes numeric bandwidths, not 'auto'")
        return cls(background, [None, *near])

    def __len__(self) -> int:
        return len(self.neighbourhoods)

    @property
    def contrasts(self) -> bool:
        """Whether the errors of Anti-Neighbourhood SHAP are wanted too."""
        return len(self) > 1

    def warn_if_few(self, effective: Floats, noun: str = "references") -> None:
        """Warn once if neighbourhoods are thin; `effective` is (variants, rows)."""
        if self.neighbourhoods[-1] is None:
            return
        few = (effective[1:] if self.contrasts else effective) < FEW_REFERENCES
        if few.any():
            where = f" at {few.any(1).sum()} of {len(few)} bandwidths" if self.contrasts else ""
            warn(
                f"{few.any(0).sum()} of {few.shape[1]} rows rest on fewer than "
                f"{FEW_REFERENCES:g} effective {noun}{where}, so their values are noisy; "
                f"use a larger bandwidth, bandwidth='auto' or more {noun}",
                FewReferencesWarning,
            )


def _per_column(name: str, widths: float | tuple[float, ...], columns: int) -> Sequence[float]:
    if isinstance(widths, tuple) and len(widths) != columns:
        raise ValueError(f"{name} has {len(widths)} entries, but there are {columns} columns")
    return widths if isinstance(widths, tuple) else (widths,)


def floored_scale(background: Background, standard: Floats, columns: slice) -> Floats:
    """The standard deviations of an image's pixels, each raised to their root mean square.

    Otherwise a pixel that is nearly constant in the background would decide every distance.
    """
    cells, live = background.cells.values[:, columns], background.weights[:, np.newaxis] > 0
    counted = live & np.isfinite(cells)
    varies = cells.min(0, initial=np.inf, where=counted) < cells.max(
        0, initial=-np.inf, where=counted
    )
    deviations = np.where(varies, standard, 0.0)[~background.categorical[columns]]
    if not deviations.any():
        return standard
    floor = float(np.hypot.reduce(deviations) / np.sqrt(len(deviations)))
    return np.maximum(np.where(varies, standard, 0.0), floor)


def column_scales(background: Background, scale: str | float | tuple[float, ...] | None) -> Floats:
    if isinstance(scale, str):
        images = len(getattr(background.rows.data, "shape", ())) > 2
        standard = background.standard_scale
        return floored_scale(background, standard, slice(None)) if images else standard
    columns = len(background.column_names)
    return np.full(columns, 1.0 if scale is None else _per_column("scale", scale, columns))


def _core_bandwidth(near: Neighbourhood | None, columns: int) -> core.Bandwidth:
    if near is None:
        return core.Bandwidth.fixed([np.inf])
    if near.max_weight is not None:
        return core.Bandwidth.max_weight(near.max_weight)
    if isinstance(near.bandwidth, str):
        return core.Bandwidth.automatic()
    return core.Bandwidth.fixed(_per_column("bandwidth", near.bandwidth, columns))
