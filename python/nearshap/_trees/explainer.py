"""Exact Shapley values for tree ensembles."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nearshap._base import BaseExplainer, Estimates
from nearshap._core import trees as core
from nearshap._data import Background, Column, Groups, Rows
from nearshap._data.frames import FrameRows
from nearshap._data.reading import listed
from nearshap._explanation import Explanation
from nearshap._neighbourhood import Neighbourhood, Over, Scale, Variants
from nearshap._options import one_of
from nearshap._progress import Progress
from nearshap._stream import streaming
from nearshap._sweep import Sweep
from nearshap._trees.check import Check
from nearshap._trees.model import TreeModel, explainer_call, refusal
from nearshap._trees.reading import read_model
from nearshap._types import Floats

# Rows are taken in chunks of about this much work, and of no more cells of input and results.
_CHUNK_NANOS = 1e9
_CHUNK_CELLS = 1 << 21
_LEAST_CHUNK_ROWS = 64


class TreeExplainer(BaseExplainer):
    """Exact marginal and Neighbourhood SHAP for a tree model, worked out from its trees.

    The model is called only to check that its trees were read rightly: on the background here, and
    on the explained rows in each call, or on a sample of either if they are many. Threads may share
    an explainer, and it pickles.

    Args:
        model: a fitted LightGBM, XGBoost or CatBoost model, or one of scikit-learn's decision
            trees, random forests, extra trees or gradient boosting models.
        background: the references. All of them count, however many there are.
        weights: one for each reference.
        groups: `{name: [columns]}` that play as one; the other columns play alone.
        categorical: columns whose distance is 0 if equal and 1 if not.
        feature_names: by default a frame's labels, or else the names that the model has.
        output_names: by default a classifier's classes.
        output: `"raw"` is what the trees add up to: the raw score, or the probabilities of
            scikit-learn's tree and forest classifiers. `"probability"` insists on the latter.
        threads: the most threads for nearshap's own work.
    """

    def __init__(
        self,
        model: Any,
        background: Any,
        *,
        weights: ArrayLike | None = None,
        groups: Groups | None = None,
        categorical: Sequence[Column] | None = None,
        feature_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        output: Literal["raw", "probability"] = "raw",
        threads: int | None = None,
    ) -> None:
        self._model = read = read_model(model)
        if one_of("output", output, ("raw", "probability")) not in ("raw", read.output):
            raise refusal("a probability that is not the sum of the trees", read.probability_call)
        nameless = isinstance(background, np.ndarray) and background.shape[1:] == (read.width,)
        references = Background(
            background,
            weights=weights,
            groups=groups,
            categorical=categorical,
            feature_names=read.names if nameless and feature_names is None else feature_names,
        )
        names = read.output_names if output_names is None else output_names
        super().__init__(references, names, threads)
        self._order = _column_order(read, references.rows)
        self._tolerance = read.trees.rounding_bound(read.epsilon) + read.mirrored * read.epsilon
        _ = references.cells  # refuses a sparse background that is too large to hold densely
        rows = self._for_model(references.rows)
        self._features = read.features(rows)
        check = Check.of(read, rows, self._features)
        self._core = self._make_core()
        predictions = self._all_outputs(self._core.reference_predictions(), 1.0)
        check.verify(predictions, self._tolerance, "background")
        self._output_shape = check.expected.shape[1:]
        self._names_of_outputs(self._output_shape)

    def __call__(
        self,
        X: Any,
        *,
        neighbourhood: Neighbourhood | None = None,
        background_error: bool = False,
        progress: bool | None = None,
    ) -> Explanation:
        """Explain the rows of `X`.

        Args:
            neighbourhood: weights the references by their distance from each row; None gives
                marginal SHAP.
            background_error: also find the standard error from the background being a sample,
                which `interval()` needs. It takes each reference's own values, and so more time.
            progress: None shows a bar on long work in a terminal or notebook.
        """
        variants = Variants(self._background, [neighbourhood])
        rows = self._background.align(X)
        estimates = self._run(rows, variants, background_error, progress)
        return self._explanation(rows, variants, estimates)

    iter = streaming(__call__)

    def sweep(
        self,
        X: Any,
        bandwidths: Iterable[ArrayLike],
        *,
        over: Over = "all",
        scale: Scale = "standard",
        background_error: bool = False,
        progress: bool | None = None,
    ) -> Sweep:
        """Marginal, Neighbourhood and Anti-Neighbourhood SHAP at each of `bandwidths`.

        Each is a number, or one for each column.
        """
        variants = Variants.sweep(self._background, bandwidths, over, scale)
        rows = self._background.align(X)
        return self._sweep(rows, variants, self._run(rows, variants, background_error, progress))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_core"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._core = self._make_core()

    def _make_core(self) -> core.TreeExplainer:
        background = self._background
        players = background.column_players
        return core.TreeExplainer(
            self._model.trees,
            self._features,
            background.weights,
            players if self._order is None else players[self._order],
            len(background.feature_names),
            self._threads,
        )

    def _for_model(self, rows: Rows) -> Rows:
        if self._order is None or not isinstance(rows, FrameRows):
            return rows
        ordered = rows.select(self._order)
        ordered.coders = [rows.coders[j] for j in self._order]
        return ordered

    def _all_outputs(self, found: Floats, total: float | None) -> Floats:
        """With the first of two classes put back: `total` less the second, or else the same."""
        if not self._model.mirrored:
            return found
        return np.concatenate([found if total is None else total - found, found], axis=-1)

    def _run(self, rows: Rows, variants: Variants, errors: bool, show: bool | None) -> Estimates:
        if not isinstance(errors, bool | np.bool_):
            raise TypeError(f"background_error must be True or False; got {errors!r}")
        if variants.over == "dropped":
            raise ValueError(
                "TreeExplainer needs over='all', since with over='dropped' every coalition has "
                f"weights of its own; use {explainer_call(self._model.call)}"
                "(X, neighbourhood=nearshap.Neighbourhood(over='dropped'))"
            )
        whole: list[Floats] = []
        model_rows = 0
        with Progress(len(rows), show) as progress:
            for start, parts, checked in self._chunks(rows, variants, bool(errors)):
                end, model_rows = start + len(parts[0]), model_rows + checked
                if end - start == len(rows):
                    whole = list(parts)
                else:
                    whole = whole or [np.empty((len(rows), *part.shape[1:])) for part in parts]
                    for array, part in zip(whole, parts, strict=True):
                        array[start:end] = part
                progress.reach(end)
        values, spread, base_values, bandwidth, effective = (
            np.ascontiguousarray(array.swapaxes(0, 1)) for array in whole[:-1]
        )
        return Estimates(
            values=self._all_outputs(values, 0.0),
            sampling_error=None,
            background_error=self._all_outputs(spread, None) if errors else None,
            base_values=self._all_outputs(base_values, 1.0),
            predictions=self._all_outputs(whole[-1], 1.0),
            bandwidth=bandwidth,
            effective_references=effective,
            output_shape=self._output_shape,
            model_rows=model_rows,
            output=self._model.output,
        )

    def _chunks(
        self, rows: Rows, variants: Variants, errors: bool
    ) -> Iterator[tuple[int, Sequence[Floats], int]]:
        """Each chunk's first row, the core's results, and how many rows the model was given."""
        weighting = variants.core if errors or variants.neighbourhoods[-1] is not None else None
        if not len(rows):
            none = self._features[:0]
            yield 0, self._core.explain(none, none, weighting, errors, self._threads), 0
        nanos = self._core.row_nanos(0 if weighting is None else len(variants), errors)
        most = _CHUNK_CELLS // (rows.width * len(variants) * len(self._tolerance))
        step = max(1, min(most, max(_LEAST_CHUNK_ROWS, int(_CHUNK_NANOS / nanos))))
        for start in range(0, len(rows), step):
            chunk = rows if step >= len(rows) else rows.slice(start, start + step)
            given = self._for_model(chunk)
            features = self._model.features(given)
            check = Check.of(self._model, given, features, len(chunk) / len(rows))
            cells = features if weighting is None else chunk.cells().values
            parts = self._core.explain(features, cells, weighting, errors, self._threads)
            check.verify(self._all_outputs(parts[-1], 1.0), self._tolerance, "explained", start)
            yield start, parts, len(check.positions)


def _column_order(model: TreeModel, references: Rows) -> list[int] | None:
    """Where the background has each of the model's columns; None if they are in its order."""
    if references.row_shape != (model.width,):
        raise ValueError(
            f"the model takes {model.width} columns, but the background's rows have shape "
            f"{references.row_shape}"
        )
    if model.names is None or references.labels is None:
        return None
    labels = [model.name_of(label) for label in references.labels]
    positions = {label: j for j, label in enumerate(labels)}
    if all(positions.get(name, j) == j for j, name in enumerate(model.names)):
        return None
    if absent := [name for name in model.names if name not in positions]:
        raise ValueError(f"the background lacks the model's columns {listed(absent)}")
    return [positions[name] for name in model.names]
