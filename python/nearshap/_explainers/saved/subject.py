"""A reading, cut where a file's input rules end and its stages begin."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearshap._core import model as core
from nearshap._core.model import Stage
from nearshap._data import Background, Rows
from nearshap._explainers.model import Model
from nearshap._explainers.pipelines.known_steps import library_name
from nearshap._explainers.readable import check
from nearshap._explainers.readable.cells import CellReader, Numbers, Subset
from nearshap._explainers.readable.features import Features, RawColumns
from nearshap._explainers.readable.readers.trees import TreeCells
from nearshap._explainers.readable.reading import Source, identity, in_turn
from nearshap._explainers.saved.curves import curve_of
from nearshap._explainers.saved.stages import Uses
from nearshap._explainers.saved.steps import Classes, tops_of
from nearshap._explainers.saved.survey import Survey, unsavable
from nearshap._explainers.trees.readers.rules import InputRules
from nearshap._support.types import Floats


class Subject:
    """The rules give one number, a "ruled" feature, from one cell each.

    A feature that only trees read is ruled itself. Any other is made by `finishing` from the
    outputs of the Pipeline's steps, which are the ruled ones, if its reader can be a stage.

    Attributes:
        treatments: what the model does to each of the background's columns.
        columns: the background's column of each ruled feature.
        classes: says which values of a ruled feature are alike to the model.
        finishing: from the ruled features to the reading's own.
    """

    def __init__(
        self, sources: Sequence[Source], stage: Stage, model: Model, background: Background
    ) -> None:
        self.background, self._model = background, model
        self._has_hashes = any(map(has_hashes, sources))
        survey, uses = Survey(background.rows), Uses(stage)
        ruled, finishing, start = [], [], 0
        columns: list[int] = []
        curves: list[Stage | None] = []
        tops: list[Floats | None] = []
        every_top = tops_of(uses.trees, stage.inputs)
        for feature, border in uses.borders:
            every_top[feature] = np.union1d(every_top[feature], [border])
        for source in sources:
            own = slice(start, start := start + len(source.columns))
            numeric, rules = bool(uses.numeric[own].any()), rules_of(source.cells)
            last = source.cells.stage(source.columns) if numeric else None
            table = survey.through(source.steps, RawColumns([source]).column_order(background.rows))
            survey.read(
                table, getattr(source.cells, "levels", rules.levels), _hashed(source, background)
            )
            if isinstance(source.cells, TreeCells):
                survey.may_know(source.cells.model.frame_levels)
            if last is not None:
                plain = Numbers(source.cells.width, source.cells.names)
                source = Source(source.steps, plain, np.arange(plain.width))
            strands = [table[j] for j in source.cells.origins(source.columns)]
            if last is None and any(
                library_name(step) == "SplineTransformer" for s in strands for step, _ in s.steps
            ):
                # The rules for trees need monotone steps.
                raise unsavable("a Pipeline's SplineTransformer step before trees")
            ruled.append(source)
            finishing.append(identity(len(strands)) if last is None else last)
            columns += [strand.column for strand in strands]
            curves += [curve_of(s.steps) if last and s.is_smooth else None for s in strands]
            if numeric:
                tops += [None] * len(strands)
                continue
            features = range(own.start, own.stop)
            tops += [
                None if f in uses.in_keys else _with_markers(every_top[f], rules) for f in features
            ]
        self.treatments, self.columns = survey.treatments, np.array(columns, np.intp)
        self.finishing, self._curves = in_turn(finishing), curves
        self.features = Features(ruled, background)
        self.classes = Classes(tops, curves, self.features(background.rows))

    @property
    def curves(self) -> Stage:
        """Each ruled feature's curve, side by side; the cell itself where it has none."""
        if not any(self._curves):
            return identity(len(self._curves))
        return in_turn([curve or core.select([0], 1) for curve in self._curves])

    def predict(self, rows: Rows) -> Floats:
        """The user's own model's outputs. It raises for a cell that it does not take."""
        if self._has_hashes:  # CatBoost's own refusal of a category is no ValueError, as this is
            self.features(rows)
        return check.ask_for_rows(self._model, rows)


def rules_of(cells: CellReader) -> InputRules:
    """What a tree library does to the cells of a reader's table; nothing, for any other reader."""
    if isinstance(cells, Subset):
        return rules_of(cells.cells)
    if not isinstance(cells, TreeCells):
        return InputRules()
    return cells.model.rules or InputRules(float32=True)  # CatBoost's, beside its categories


def has_hashes(source: Source) -> bool:
    return isinstance(source.cells, TreeCells) and bool(source.cells.model.hashed)


def _hashed(source: Source, background: Background) -> Sequence[int]:
    """The columns of a model's table whose categories it knows only by their hashes.

    A file knows categories by name, so the background must name all that the model knows.
    """
    if not isinstance(source.cells, TreeCells) or not (model := source.cells.model).hashed:
        return ()
    every = replace(source, columns=np.arange(len(model.sources)))
    if (j := model.unnamed(Features([every], background)(background.rows))) is not None:
        name = j if model.names is None else model.names[j]
        raise ValueError(
            "CatBoost keeps only hashes of its categories, so a saved explainer takes their names "
            f"from the background, which lacks some of those in column {name!r}. "
            "Make the explainer with all the training rows, or pickle it"
        )
    return model.hashed


def _with_markers(tops: Floats, rules: InputRules) -> Floats:
    """With an interval of its own for each number that a library may turn into a missing cell."""
    points = np.array([0.0] if np.isnan(rules.missing_value) else [0.0, rules.missing_value])
    return np.unique(np.concatenate([tops, points, np.nextafter(points, -np.inf)]))
