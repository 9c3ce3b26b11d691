"""Finds out whether a model is, and stays, a fixed function of each row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearshap._core import model_rules as rules
from nearshap._data import Rows
from nearshap._data.containers import Positions
from nearshap._data.sparse import SparseRows
from nearshap._explainers.model import Model, check_outputs
from nearshap._explainers.refusals import changed_model
from nearshap._support.types import Floats
from nearshap._support.warnings import NoisyModelWarning, warn


@dataclass(frozen=True)
class FirstCalls:
    """The model's outputs for the references, and how well it repeats them.

    Attributes:
        repeated: the positions of the references that were evaluated twice more, as one batch.
        batch, batch_outputs: that batch, and what the model gave for it.
        watched: the positions of the references that go along with each call.
        noise: None if the model repeats itself.
    """

    outputs: Floats
    repeated: Positions
    batch: Rows
    batch_outputs: Floats
    watched: Positions
    logit: bool
    noise: rules.ModelNoise | None

    @classmethod
    def make(cls, model: Model, references: Rows, *, logit: bool, across_rows: bool) -> Self:
        """Evaluate the references once, and a few of them twice more. Warn if those differ.

        `across_rows` says that the model is known to look across the rows of its batch.
        """
        cells = len(references) if isinstance(references, SparseRows) else references.cells().values
        repeated = np.array(rules.repeated_references(cells))
        batch = references.take(repeated)

        def origin(i: int) -> str:
            return background_row(repeated[i])

        # These go first: unlike one reference, they show the layout of a model that squeezes.
        first = model.predict(batch, origin)
        outputs = predict_references(model, references, first.shape[1:], logit=logit)
        second = model.predict(batch, origin)
        noise = _noise(outputs, outputs[repeated], first, second, logit, across_rows)
        if noise is not None:
            warn_of_noise(noise)
        watched = np.array(rules.watched_references(outputs.reshape(len(outputs), -1)))
        return cls(outputs, repeated, batch, first, watched, logit, noise)

    def compare(
        self, before: Floats, now: Floats, *, in_company: bool = False
    ) -> rules.ModelNoise | None:
        """The noise between two evaluations of the same rows; None if it is only rounding.

        More counts as rounding if the rows were `in_company` of other rows the second time.
        """
        if np.array_equal(before, now):
            return None
        return _noise(self.outputs, before, now if in_company else before, now, self.logit)

    def refuse_if_changed(self, model: Model) -> int:
        """Raise if the very batch of the first calls now gives other outputs. Returns its rows."""
        now = model.predict(self.batch, lambda i: background_row(self.repeated[i]))
        if self.compare(self.batch_outputs, now) is not None:
            raise changed_model()
        return len(now)


def background_row(i: int) -> str:
    return f"background row {i}"


def predict_references(
    model: Model, references: Rows, shape: tuple[int, ...], *, logit: bool
) -> Floats:
    outputs = model.predict(references, background_row, shape)
    check_outputs(outputs, background_row, logit=logit)
    return outputs


def with_missing_cells(rows: Rows) -> Positions:
    """The positions of a few rows that have missing cells, in different columns where they can."""
    sparse = isinstance(rows, SparseRows)
    return np.array([] if sparse else rules.rows_with_missing_cells(rows.cells().values), np.intp)


def warn_of_noise(noise: rules.ModelNoise) -> None:
    cause = (
        "the same rows gave other outputs in a second call, as with dropout in training mode or "
        "any other random draw. Put it in evaluation mode, or make it deterministic"
        if noise.by_chance
        else "a row's outputs change with the other rows of its batch, as with batch normalisation "
        "in training mode, or a step that takes a mean or a quantile in each call. Put it in "
        "evaluation mode, or fit that step once"
    )
    warn(
        f"the model does not repeat itself: {cause}. Until then no value is exact, and "
        f"sampling_error includes this noise, of about {max(noise.deviation):.2g} in an output",
        NoisyModelWarning,
    )


def _noise(
    of_references: Floats,
    amid_others: Floats,
    first: Floats,
    second: Floats,
    logit: bool,
    across_rows: bool = False,
) -> rules.ModelNoise | None:
    a, b, c, d = (x.reshape(len(x), -1) for x in (of_references, amid_others, first, second))
    noise = rules.ModelNoise(a, b, c, d, logit, across_rows)
    return noise if noise.deviation else None
