"""What shap's `TreeExplainer` gives for a probability or a loss. They are not its Shapley values.

Each reference's values of the score are scaled so that they add up to its difference from the row
in probability or loss: the rescale rule of DeepLIFT.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nearshap._core import trees as core
from nearshap._data import Background, Rows
from nearshap._explainers.readable.features import Features
from nearshap._explainers.readable.reading import Reading
from nearshap._support.types import Floats
from nearshap.compat._handover import LackingError

# A difference of log odds below which rounding would spoil a slope. Chosen, not tuned.
_LEAST_RUN = 1e-6


# From scores and labels, each with a line for each row, to what is explained.
Transform: TypeAlias = Callable[[Floats, Floats], Floats]


def squared_loss(scores: Floats, labels: Floats) -> Floats:
    return np.asarray((scores - labels) ** 2)


def log_loss(scores: Floats, labels: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, scores) - labels * scores)


def rescaled_values(
    reading: Reading, transform: Transform, background: Background, given: Rows, labels: Floats
) -> Floats:
    """(rows, players) values, for a reading that is a sum of trees with one score."""
    assert reading.tree_sum is not None
    features, players = Features(reading.sources, background), len(background.feature_names)
    if features.teams or reading.tree_sum.combinations:
        raise LackingError("it rescales no model that makes a column from several")
    trees, column_players = reading.tree_sum.merged(), features.players
    rows, references = features(given), features(background.rows)

    def against(some: Floats, one: Floats, y: Floats) -> Floats:
        kernel = core.TreeExplainer(trees, one[np.newaxis], np.ones(1), column_players, players, 0)
        return _rescaled(kernel, lambda scores: transform(scores, y[:, np.newaxis]), some)

    weights, values = background.weights / background.weights.sum(), np.zeros((len(rows), players))
    # A pair's values only change sign if its two rows change places, so loop over the fewer.
    if len(rows) < len(references):
        for i, row in enumerate(rows):
            values[i] = -weights @ against(references, row, labels[i : i + 1])
    else:
        for weight, reference in zip(weights, references, strict=True):
            values += weight * against(rows, reference, labels)
    return values


def _rescaled(kernel: core.TreeExplainer, link: Callable[[Floats], Floats], rows: Floats) -> Floats:
    found = kernel.explain(rows, rows, None, False, 0)
    scores, base = found["predictions"][0], kernel.reference_predictions()
    rise, run = link(scores) - link(base), scores - base
    # Where the two scores are equal, the slope is that of the tangent.
    level = np.abs(run) < _LEAST_RUN
    tangent = (link(base + _LEAST_RUN) - link(base - _LEAST_RUN)) / (2 * _LEAST_RUN)
    slope = np.where(level, tangent, rise / np.where(level, 1.0, run))
    return np.asarray(found["values"][0, :, :, 0] * slope)
