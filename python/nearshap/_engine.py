"""Drives the core through one call: it plans the model's rows, and the model is called here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshap._base import Estimates
from nearshap._core import engine as core
from nearshap._core.batch import Batch
from nearshap._data import Background, Rows
from nearshap._model import Model, shifted
from nearshap._neighbourhood import Variants
from nearshap._progress import Progress
from nearshap._types import Floats
from nearshap._warnings import ClippedProbabilityWarning, warn

# Rows are taken in chunks of about this many cells of input and results.
_CHUNK_CELLS = 1 << 19
# Probabilities may stray this far outside [0, 1] by rounding.
_ROUNDING = 1e-6


def background_row(i: int) -> str:
    return f"background row {i}"


def _explained_row(i: int) -> str:
    return f"explained row {i}"


def check_probabilities(outputs: Floats, origin: Callable[[int], str]) -> None:
    if outputs.min() < -_ROUNDING or outputs.max() > 1 + _ROUNDING:
        cell = tuple(np.argwhere(np.abs(outputs - 0.5) > 0.5 + _ROUNDING)[0])
        raise ValueError(
            f"link='logit' needs probabilities, but the model returned {outputs[cell]:g} "
            f"for {origin(int(cell[0]))}"
        )


@dataclass(kw_only=True)
class Run:
    """The state of one call."""

    model: Model
    background: Background
    references: core.References
    reference_outputs: Floats
    rows: Rows
    variants: Variants
    options: core.Options
    exact: bool
    logit: bool
    threads: int
    model_rows: int = 0

    def check_budget(self) -> None:
        """Refuse, before any model call, what some row cannot be given."""
        if not (self.exact or self.options.budget):
            return
        needed = 0.0
        for _, chunk in self._chunks():
            demand = self.references.unmet_demand(chunk.cells(), self.options, self.threads)
            rows, players = demand or (0.0, 0)
            if self.exact and (players > core.MOST_EXACT_PLAYERS or rows > core.MOST_BUDGET):
                raise ValueError(
                    f"method='exact' is limited to {core.MOST_EXACT_PLAYERS} differing features "
                    f"and {core.MOST_BUDGET:,} model rows for each explained row, but a row "
                    f"differs from the background in {players}; use method='auto', with a "
                    "larger budget or a tol, or join columns with groups="
                )
            needed = max(needed, rows)
        if needed:
            goal = "method='exact'" if self.exact else "these features and references"
            raise ValueError(
                f"budget={self.options.budget} is too small for {goal}: "
                f"the smallest budget that works is {needed:.0f}"
            )

    def estimates(self, show_progress: bool | None) -> Estimates:
        arrays: dict[str, NDArray[Any]] = {}
        with Progress(len(self.rows), show_progress) as progress:
            for start, chunk in self._chunks():
                part = self._explain(chunk, start, progress)
                if len(chunk) == len(self.rows):
                    arrays = part
                    break
                for name, array in part.items():
                    if start == 0:
                        shape = (len(array), len(self.rows), *array.shape[2:])
                        arrays[name] = np.empty(shape, array.dtype)
                    arrays[name][:, start : start + len(chunk)] = array
        if self.logit and (clipped := arrays["clipped"]).any():
            warn(
                f"link='logit' clipped {clipped.sum()} probabilities to within {core.LOGIT_CLIP:g} "
                f"of 0 or 1, in {np.count_nonzero(clipped)} of {len(self.rows)} rows; "
                "explain the model's raw score to avoid this",
                ClippedProbabilityWarning,
            )
        return Estimates(
            values=arrays["values"],
            sampling_error=arrays["sampling_error"],
            background_error=arrays["background_error"],
            base_values=arrays["base_values"],
            predictions=arrays["predictions"][0],
            bandwidth=arrays["bandwidth"],
            effective_references=arrays["effective_references"],
            converged=arrays["converged"][0].view(bool),
            output_shape=self.reference_outputs.shape[1:],
            model_rows=self.model_rows,
            output="log odds" if self.logit else "model output",
        )

    def _chunks(self) -> Iterator[tuple[int, Rows]]:
        """At least one chunk, so that no rows still give results of the right shape."""
        cells = len(self.background.column_names) * len(self.variants)
        step = max(2, _CHUNK_CELLS // (cells * self.reference_outputs[0].size))
        for start in range(0, max(len(self.rows), 1), step):
            yield start, self.rows.slice(start, start + step)

    def _explain(self, chunk: Rows, start: int, progress: Progress) -> dict[str, NDArray[Any]]:
        shape, width = self.reference_outputs.shape[1:], self.reference_outputs[0].size
        predictions = np.empty(0)
        if len(chunk):
            predictions = self.model.predict(chunk, shifted(_explained_row, start), shape)
            self._count(predictions, shifted(_explained_row, start))
        job = core.Job(
            self.references,
            self.variants.core,
            self.reference_outputs.reshape(-1, width),
            chunk.cells(),
            predictions.reshape(-1, width),
            self.options,
            self.threads,
        )
        mix = chunk.mixer(self.background.rows, self.background.column_players, self.threads)
        most = self.model.batch_size(chunk.row_bytes)
        while (count := job.next()) is not None:
            outputs = np.empty((count, *shape))
            calls = -(-count // most)
            for call in range(calls):
                begin, end = count * call // calls, count * (call + 1) // calls
                outputs[begin:end] = self._evaluate(job.batch(begin, end), mix, start)
            job.absorb(outputs.reshape(count, width))
            progress.reach(start + job.progress())
        return job.results()

    def _evaluate(self, batch: Batch, mix: Callable[[Batch], Any], start: int) -> Floats:
        def origin(i: int) -> str:
            return f"a mix of {_explained_row(start + batch.explained_row(i))} and a reference"

        outputs = self.model(mix(batch), len(batch), origin, self.reference_outputs.shape[1:])
        self._count(outputs, origin)
        return outputs

    def _count(self, outputs: Floats, origin: Callable[[int], str]) -> None:
        self.model_rows += len(outputs)
        if self.logit:
            check_probabilities(outputs, origin)
