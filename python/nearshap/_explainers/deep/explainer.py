"""DeepSHAP, with neighbourhoods."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nearshap import _engine as engine
from nearshap._data import Column, Groups, Summary, Table
from nearshap._engine import Outputs, Request
from nearshap._explainers.base import BaseExplainer, model_name
from nearshap._explainers.model.inputs import Inputs, InputsBackground
from nearshap._results.explanation import Explanation
from nearshap._results.provenance import Provenance
from nearshap._results.sweep import Sweep
from nearshap._support.options import import_extra, integer
from nearshap._support.stream import streaming
from nearshap._weighting.neighbourhood import Neighbourhood, On, Scale
from nearshap._weighting.variants import Variants

if TYPE_CHECKING:
    from nearshap._explainers.deep.network import Head


class DeepExplainer(BaseExplainer):
    """DeepSHAP for a PyTorch module: DeepLIFT against each reference, averaged by weight.

    The module is explained in evaluation mode, on its own device, and left as it was found.

    Args:
        module: a `torch.nn.Module` that takes a batch of rows.
        background: a tensor, array or numeric table of references. For several inputs, a tuple of
            them, or a dict by argument name.
        weights: one for each reference.
        fixed_background: whether the references are themselves what to compare with, such as a
            baseline or a whole population, and not a sample. `background_error` is then 0. The
            default is True for one reference and for a `Summary`, and otherwise False.
        groups: `{"name": [columns]}`, whose values are summed. Columns are numbered as in a
            flattened row.
        categorical: the columns that count as equal or not for distance. By default, integer ids.
        feature_names: one for each column.
        output_names: one for each of the module's outputs.
        head: where the module's result holds the tensor to explain: a key, a position, or a
            function of the result. By default, its only tensor or its `"logits"`.
        outputs: the outputs to explain: a position or name, a list of them, or `"top"` for each
            row's largest. By default, all.
        negligible: the lightest references are skipped while together they hold at most this share
            of a row's weight. That moves a value by at most this share of the range of its
            single-reference values, and the values still add up.
        memory: roughly the most bytes to hold, apart from the module, the data and the result.
        threads: the most threads for the weights. PyTorch follows `torch.set_num_threads`.
    """

    def __init__(
        self,
        module: object,
        background: Table | Summary,
        *,
        weights: ArrayLike | None = None,
        fixed_background: bool | None = None,
        groups: Groups | None = None,
        categorical: Sequence[Column] | None = None,
        feature_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        head: "Head" = None,
        outputs: Outputs = None,
        negligible: float = 1e-6,
        memory: int = 1 << 30,
        threads: int | None = None,
    ) -> None:
        import_extra("torch", extra="torch")
        from nearshap._explainers.deep.game import DeepShap
        from nearshap._explainers.deep.network import Network

        if isinstance(negligible, bool) or not isinstance(negligible, Real):
            raise TypeError(f"negligible must be a number; got {negligible!r}")
        if not 0 <= negligible < 1:
            raise ValueError(f"negligible must be at least 0 and below 1; got {negligible!r}")
        inputs = Inputs(background)
        references = InputsBackground(
            inputs,
            background,
            weights=weights,
            fixed=fixed_background,
            groups=groups,
            categorical=categorical,
            feature_names=feature_names,
        )
        super().__init__(references, threads)
        self._name: str = model_name(module)
        self._provenance: Provenance = Provenance.of(module)
        self._inputs: Inputs = inputs
        self._game: DeepShap = DeepShap(
            network=Network(module, inputs.keywords, head),
            background=references,
            outputs=outputs if isinstance(outputs, str) else np.array(outputs, object).tolist(),
            output_names=output_names,
            negligible=float(negligible),
            memory=integer("memory", memory),
            threads=self._threads,
        )
        ids = self._game.prepare()
        if categorical is None:
            for span, holds_ids in zip(inputs.spans, ids, strict=True):
                references.categorical[span] |= holds_ids

    def _facts(self) -> list[str]:
        outputs = self._game.outputs
        return [self._name] + [f"outputs={outputs!r}"] * (outputs is not None)

    def __call__(
        self,
        X: Table,
        *,
        neighbourhood: Neighbourhood | None = None,
        outputs: Outputs = None,
        progress: bool | None = None,
    ) -> Explanation:
        """Explain rows, given in the form of the background.

        The values have the input's shape, then an axis of outputs unless the module returns
        `(n,)` or `outputs` picks one. Several inputs lie side by side: see `split`.

        Args:
            X: the rows, or one row.
            neighbourhood: weights the references by their distance from each row.
            outputs: in place of the explainer's own. For `"top"`, the result's `chosen_outputs`
                says which each row's values explain.
            progress: whether to show a bar. By default, on long work in a terminal or notebook.
        """
        rows, variants = self._background.align(X), Variants(self._background, [neighbourhood])
        return engine.explain(
            self._game.of(outputs),
            rows,
            variants,
            Request(progress=progress, provenance=self._provenance),
        )

    iter = streaming(__call__)

    def sweep(
        self,
        X: Table,
        bandwidths: Iterable[Any] | None = None,
        *,
        neighbours: Iterable[float] | None = None,
        on: On = None,
        over: Literal["all"] = "all",
        scale: Scale = "standard",
        outputs: Outputs = None,
        progress: bool | None = None,
    ) -> Sweep:
        """Marginal DeepSHAP and Neighbourhood DeepSHAP at each bandwidth, from one set of pairs.

        Give `bandwidths`, each as a `Neighbourhood` takes it, or else counts of `neighbours`. `on`,
        `over` and `scale` are as in a `Neighbourhood`.
        """
        rows = self._background.align(X)
        variants = Variants.sweep(
            self._background, bandwidths, over, scale, on=on, neighbours=neighbours
        )
        return engine.sweep(
            self._game.of(outputs),
            rows,
            variants,
            Request(progress=progress, provenance=self._provenance),
        )

    def split(self, values: ArrayLike) -> Any:
        """A result's `values`, errors or `data`, in the form of the background.

        For several inputs that is a tuple or dict of arrays, each with its input's shape.
        """
        return self._inputs.split(np.asarray(values))
