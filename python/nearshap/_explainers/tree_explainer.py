"""`TreeExplainer`: an `Explainer` that insists on the routes for trees."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

from numpy.typing import ArrayLike

from nearshap import _engine as engine
from nearshap._data import Column, Groups, Summary, Table
from nearshap._data.kept import Keep
from nearshap._engine import Game, Request
from nearshap._explainers.explainer import Explainer, Wrap
from nearshap._explainers.model import awaiting
from nearshap._explainers.readable.features import RawColumns
from nearshap._explainers.readable.game import ReadableGame
from nearshap._explainers.readable.offsets import Margin, WithOffsets
from nearshap._explainers.readable.paths import PathGame, Paths
from nearshap._explainers.readable.readers.trees import only_model
from nearshap._explainers.routing import Route, insisted_game, insisted_target, route_of
from nearshap._explainers.trees.naming import Naming
from nearshap._results.explanation import Explanation
from nearshap._results.sweep import Sweep
from nearshap._support.stream import streaming
from nearshap._support.types import Floats
from nearshap._weighting.neighbourhood import Neighbourhood, On, Over, Scale
from nearshap._weighting.variants import Variants

if TYPE_CHECKING:
    from nearshap._explainers.saved.reading import SavedModel
    from nearshap._explainers.saved.writing import Saving


class TreeExplainer(Explainer):
    """An `Explainer` for a tree model, which refuses any other.

    It adds path-dependent values and offsets. Unlike `Explainer`, it explains the raw score by
    default, gives both of two classes' probabilities, samples those with the default budget and no
    `tol`, and leaves out the background error of exact values unless a call asks for it.

    Args:
        model: a fitted LightGBM, XGBoost or CatBoost model, one of scikit-learn's tree models, or
            a Pipeline, search or ensemble of them.
        background: the references. None gives path-dependent values, as XGBoost, LightGBM and shap
            do by default: a feature that is left out follows the training rows down each tree.
        output: `"raw"` is what the trees add up to: the raw score, or the probabilities of
            scikit-learn's tree and forest classifiers. The other options are `Explainer`'s.
    """

    _game: ReadableGame | PathGame

    def __init__(
        self,
        model: object,
        background: Table | Summary | None = None,
        *,
        weights: ArrayLike | None = None,
        fixed_background: bool | None = None,
        groups: Groups | None = None,
        categorical: Sequence[Column] | None = None,
        feature_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        output: Literal["raw", "probability", "prediction"] = "raw",
        threads: int | None = None,
    ) -> None:
        target = insisted_target("trees", model, output, output_names, background)
        self._naming = Naming(
            RawColumns(target.reading.sources), groups, categorical, feature_names
        )
        self._margin = Margin.of(only_model(target.reading))
        if background is not None:
            self._adopt(
                model, self._naming.background(background, weights, fixed_background), threads
            )
            self._game = insisted_game(target, self._background, self._threads)
            self.route = route_of(self._game)
            return
        if weights is not None or fixed_background is not None:
            raise ValueError("weights= and fixed_background= describe a background; give one")
        if not target.is_tree_sum:
            raise _no_background(f"this model's {target.output}", ", or use output='raw'")
        self._adopt(model, self._naming.stand_in, threads)
        self._has_references = False
        self._game = PathGame(Paths(target, self._threads), self._background)
        self.route = Route(self._game.method)

    def _references_fact(self) -> str:
        return super()._references_fact() if self._has_references else "no background"

    def __call__(  # type: ignore[override]
        self,
        X: Table,
        *,
        keep: Keep = None,
        neighbourhood: Neighbourhood | None = None,
        budget: int | None = None,
        tol: float | None = None,
        seed: int = 0,
        select: int | None = None,
        penalty: float | None = None,
        background_error: bool = False,
        offset: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Explanation:
        """Explain the rows of `X`, with the options of `Explainer`'s call.

        Args:
            offset: a margin that the library takes beside the rows (`base_margin`, `init_score` or
                `baseline`): a number, or one for each row. A row keeps its own in every coalition.
        """
        if select is not None or penalty is not None:
            self._need_background("selecting features")
        request = Request(
            budget=budget,
            tol=tol,
            seed=seed,
            select=select,
            penalty=penalty,
            background_error=background_error,
            progress=progress,
        )
        variants, (X, request) = self._variants(neighbourhood), self._keeping(X, keep, request)
        return self._run(engine.explain, X, variants, request, self._with(offset))

    iter = streaming(__call__)  # type: ignore[arg-type]
    explain_async = awaiting(__call__)  # type: ignore[arg-type]

    def sweep(
        self,
        X: Table,
        bandwidths: Iterable[Any] | None = None,
        *,
        neighbours: Iterable[float] | None = None,
        on: On = None,
        over: Over = "all",
        scale: Scale = "standard",
        budget: int | None = None,
        seed: int = 0,
        background_error: bool = False,
        offset: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Sweep:
        """As `Explainer.sweep`, with the `offset` of a call."""
        self._need_background("a sweep")
        variants = Variants.sweep(
            self._background, bandwidths, over, scale, on=on, neighbours=neighbours
        )
        request = Request(
            budget=budget, seed=seed, background_error=background_error, progress=progress
        )
        return self._run(engine.sweep, X, variants, request, self._with(offset))

    def reference_weights(self, X: Table, neighbourhood: Neighbourhood | None = None) -> Floats:
        """The `(n, references)` weights of the background for each row; each row sums to 1."""
        self._need_background("reference_weights")
        return super().reference_weights(X, neighbourhood)

    def _saving(self) -> "Saving":
        return replace(super()._saving(), naming=self._naming, margin=self._margin)

    @classmethod
    def _loaded(cls, model: "SavedModel", threads: int | None) -> Self:
        explainer = cls(model, model.background, **model.options, threads=threads)
        explainer._margin = model.margin
        return explainer

    def _variants(self, neighbourhood: Neighbourhood | None) -> Variants:
        if neighbourhood is not None:
            self._need_background("a neighbourhood")
        return super()._variants(neighbourhood)

    def _game_for(self, X: Table) -> Game:
        game = self._game
        if (
            isinstance(game, PathGame)
            and (named := self._naming.columns_of(X)) is not game.background
        ):
            return PathGame(game.paths, named)
        return game

    def _with(self, offset: ArrayLike | None) -> Wrap | None:
        if offset is None:
            return None
        return partial(WithOffsets, offset=offset, margin=self._margin, output=self._game.output)

    def _need_background(self, what: str) -> None:
        if not self._has_references:
            raise _no_background(what)


def path_base_values(explainer: TreeExplainer) -> Floats:
    """The base values with no background, which are the same for any row and any players."""
    game = explainer._game
    assert isinstance(game, PathGame)
    return game.target.chosen(game.paths.base_values())


def _no_background(what: str, other_way: str = "") -> ValueError:
    return ValueError(
        f"{what} needs a background, and path-dependent values have none; give one, as in "
        f"TreeExplainer(model, background){other_way}"
    )
