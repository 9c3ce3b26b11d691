"""What all the Shapley explainers share: their background, and the way to their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearshap._data import Background, Rows
from nearshap._explanation import Explanation
from nearshap._neighbourhood import Neighbourhood, Variants
from nearshap._options import thread_limit
from nearshap._sweep import Sweep
from nearshap._types import Flags, Floats


@dataclass(kw_only=True)
class Estimates:
    """One call's numbers, for V variants, n rows, m players and K outputs.

    With contrasts the errors have 2V - 1 entries: the variants', then those of variant 0 less each
    later one.
    """

    values: Floats  # (V, n, m, K)
    sampling_error: Floats | None  # None if every value is exact
    background_error: Floats | None  # None if it was not computed
    base_values: Floats  # (V, n, K)
    predictions: Floats  # (n, K)
    bandwidth: Floats  # (V, n)
    effective_references: Floats  # (V, n)
    output_shape: tuple[int, ...]  # () or (K,)
    converged: Flags | None = None  # (n,); None if all did
    model_rows: int = 0
    output: str = "model output"


class BaseExplainer:
    """Holds the background, and turns a subclass's `Estimates` into results."""

    def __init__(
        self, background: Background, output_names: Sequence[str] | None, threads: int | None
    ) -> None:
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list of names; got {output_names!r}")
        self._background = background
        self._output_names = None if output_names is None else [str(n) for n in output_names]
        self._threads = thread_limit(threads)

    def reference_weights(self, X: Any, neighbourhood: Neighbourhood | None = None) -> Floats:
        """The `(n, references)` weights of the background for each row; each row sums to 1.

        With `over="dropped"` these are the weights of the empty coalition.
        """
        cells = self._background.align(X).cells()
        variants = Variants(self._background, [neighbourhood])
        return variants.core.weigh(cells.values, self._threads)[0][:, 0]

    def _names_of_outputs(self, output_shape: tuple[int, ...]) -> list[str] | None:
        count = output_shape[0] if output_shape else 1
        if self._output_names is None:
            return [str(k) for k in range(count)] if output_shape else None
        if len(self._output_names) != count or len(set(self._output_names)) != count:
            raise ValueError(
                f"output_names must be {count} different names, one for each of the model's "
                f"outputs; got {self._output_names}"
            )
        return list(self._output_names) if output_shape else None

    def _explanation(self, rows: Rows, variants: Variants, estimates: Estimates) -> Explanation:
        variants.warn_if_few(estimates.effective_references)
        return self._variant(rows, variants, estimates, 0)

    def _sweep(self, rows: Rows, variants: Variants, estimates: Estimates) -> Sweep:
        variants.warn_if_few(estimates.effective_references)
        count = len(variants)
        marginal, *local = (self._variant(rows, variants, estimates, v) for v in range(count))
        shape = (count - 1, *marginal.values.shape)
        sampling, background = estimates.sampling_error, estimates.background_error
        widths = [np.asarray(near.bandwidth) for near in variants.neighbourhoods if near]
        return Sweep(
            bandwidths=np.array(np.broadcast_arrays(*widths)),
            marginal=marginal,
            _local=local,
            _anti_sampling_error=(
                np.zeros(shape) if sampling is None else sampling[count:].reshape(shape)
            ),
            _anti_background_error=(
                None if background is None else background[count:].reshape(shape)
            ),
        )

    def _variant(self, rows: Rows, variants: Variants, e: Estimates, v: int) -> Explanation:
        background, near, n = self._background, variants.neighbourhoods[v], len(rows)
        shape = (n, *background.player_shape, *e.output_shape)
        sampling, spread, bandwidth = e.sampling_error, e.background_error, e.bandwidth[v]
        if near is not None and isinstance(near.bandwidth, tuple):
            bandwidth = np.tile(near.bandwidth, (n, 1))
        return Explanation(
            values=e.values[v].reshape(shape),
            base_values=e.base_values[v].reshape(n, *e.output_shape),
            predictions=e.predictions.reshape(n, *e.output_shape),
            sampling_error=np.zeros(shape) if sampling is None else sampling[v].reshape(shape),
            background_error=None if spread is None else spread[v].reshape(shape),
            effective_references=e.effective_references[v],
            bandwidth=bandwidth,
            converged=np.ones(n, dtype=bool) if e.converged is None else e.converged,
            model_rows=e.model_rows,
            data=rows.data,
            feature_names=list(background.feature_names),
            output_names=self._names_of_outputs(e.output_shape),
            variant="marginal" if near is None else "neighbourhood",
            output=e.output,
            index=rows.index,
            column_names=list(background.column_names),
            column_players=background.column_players.copy(),
            categorical=background.categorical.copy(),
        )
