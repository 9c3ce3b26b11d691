"""What the experiments share: their sizes, and the way to their pictures."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from PIL import Image

Array = NDArray[np.float64]
Size = TypeVar("Size")

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=["#0072B2", "#009E73", "#D55E00", "#CC79A7", "#777777"]),
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Run:
    quick: bool
    images: Path

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.quick else full

    @contextmanager
    def picture(
        self, name: str, rows: int, columns: int, panel: tuple[float, float] = (3.6, 2.7)
    ) -> Iterator[Any]:
        """A grid of axes, which is saved on leaving as a PNG with a small palette."""
        size, buffer = (panel[0] * columns, panel[1] * rows), io.BytesIO()
        with plt.style.context(_STYLE):
            figure = plt.figure(figsize=size, layout=self.size("constrained", None))
            # A subfigure each, so that one panel's legend does not narrow the others.
            parts = figure.subfigures(rows, columns, squeeze=False)
            yield np.vectorize(lambda part: part.add_subplot(), otypes=[object])(parts).squeeze()[
                ()
            ]
            figure.savefig(buffer, dpi=90)
        plt.close(figure)
        self.images.mkdir(parents=True, exist_ok=True)
        small = Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        small.save(self.images / f"{name}.png", optimize=True)


def standard_error(runs: ArrayLike) -> Array:
    """Of the mean over the first axis."""
    array = np.asarray(runs)
    return np.asarray(array.std(0, ddof=1) / np.sqrt(len(array)))


def band(ax: Axes, x: ArrayLike, runs: Array, label: str, style: str = "-") -> None:
    """The mean of (runs, points), with its 95% interval."""
    mean, half = runs.mean(0), 1.96 * standard_error(runs)
    (line,) = ax.plot(x, mean, style, label=label)
    ax.fill_between(x, mean - half, mean + half, color=line.get_color(), alpha=0.2, linewidth=0)
