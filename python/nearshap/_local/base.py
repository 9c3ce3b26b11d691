"""What LIME and the local linear model share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearshap._base import BaseExplainer
from nearshap._data import Background, Rows
from nearshap._local_fit import LocalFit
from nearshap._model import Model, shifted
from nearshap._progress import Progress
from nearshap._types import Floats

# A step takes about this many multiplications, and holds at most this many cells.
_STEP_WORK = 1 << 32
_STEP_CELLS = 1 << 20

# From some rows' cells and their (n, K) outputs to the fields of a `LocalFit`, with an axis of
# outputs.
Fit = Callable[[Floats, Floats], dict[str, Any]]


class LocalExplainer:
    """Holds the model and the background, and takes the rows through a fit a few at a time."""

    def __init__(
        self,
        model: Model,
        background: Background,
        output_names: Sequence[str] | None,
        threads: int | None,
    ) -> None:
        self._model = model
        self._background = background
        self._base = BaseExplainer(background, output_names, threads)
        self._threads = self._base._threads

    def _fit_rows(
        self, rows: Rows, outputs: Floats, fit: Fit, method: str, progress: bool | None
    ) -> LocalFit:
        """`outputs` are the model's for the points of the regression."""
        shape, width = outputs.shape[1:], len(self._background.column_names)
        output_names = self._base._names_of_outputs(shape)
        step = min(
            _STEP_WORK // (len(outputs) * width**2), _STEP_CELLS // (width * outputs[0].size)
        )
        step = max(step, 32)
        parts = []
        with Progress(len(rows), progress) as bar:
            for start in range(0, max(len(rows), 1), step):
                part, predictions = rows.slice(start, start + step), outputs[:0]
                if len(part):
                    origin = shifted("explained row {}".format, start)
                    predictions = self._model.predict(part, origin, shape)
                predictions = predictions.reshape(len(part), outputs[0].size)
                parts.append(fit(part.cells().values, predictions) | {"predictions": predictions})
                bar.reach(start + len(part))
        fields: dict[str, Any] = {n: np.concatenate([part[n] for part in parts]) for n in parts[0]}
        for name in ("values", "intercepts", "score", "predictions", "local_predictions"):
            fields[name] = fields[name] if shape else fields[name][..., 0]
        fields["labels"] = fields["labels"].tolist()
        return LocalFit(
            **fields,
            feature_names=list(self._background.column_names),
            output_names=output_names,
            data=rows.data,
            index=rows.index,
            method=method,
            model_rows=len(outputs) + len(rows),
        )


def equality_labels(background: Background, column: int, cells: Floats) -> Any:
    """An array of labels such as "city = Lyon", one for each cell."""
    values, places = np.unique(cells, return_inverse=True)
    name = background.column_names[column]
    return np.array([f"{name} = {background.label(column, v)}" for v in values], object)[places]
