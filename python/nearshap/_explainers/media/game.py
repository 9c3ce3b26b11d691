"""Texts and images as games for the engine.

The core explains rows of a table. Here the row is all zeros, and each reference holds its distance
from the input within each player. That tells the core which players differ, and gives
neighbourhoods the same weights as the pixels themselves would.

Each input has players, and so a job, of its own. The jobs of a chunk advance together, so that the
model's batches span them.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearshap._core import engine as core
from nearshap._core import model_rules as rules
from nearshap._core.gradients import GradientJob
from nearshap._data import Background, Cells
from nearshap._engine import Choice, Outputs, Request, explain_each, results
from nearshap._engine.jobs import Job, check_budget, references_of
from nearshap._explainers.blackbox.repeats import warn_of_noise
from nearshap._explainers.media.gradients import ImageControl
from nearshap._explainers.media.patches import Patches
from nearshap._explainers.media.scorer import Report, Scorer
from nearshap._explainers.media.subject import Mixes, Subject
from nearshap._results.explanation import Explanation
from nearshap._results.methods import GRADIENTS
from nearshap._support.chunks import Chunk
from nearshap._support.types import Floats
from nearshap._weighting.neighbourhood import Neighbourhood
from nearshap._weighting.variants import Variants

# The default budget. It is chosen, not derived: a few seconds of a small transformer on one core,
# and twice the least that many players need. Background images multiply it, up to a limit.
_BASE_ROWS, _ROWS_FOR_EACH_PLAYER, _MOST_MULTIPLE = 256, 4, 8
# So many inputs are worked on at once: enough to fill batches, with few copies of images held.
_INPUTS_AT_ONCE = 16
# So many model rows of a call are evaluated twice more, as for a table.
_REPEATED_ROWS = len(rules.repeated_references(1))
_FEWER_MODEL_ROWS = (
    "Fewer players shorten it, from a coarser split= or segments=, and so does a smaller budget "
    "or a larger tol"
)


class _Distances(Background):
    """A subject's references, by their distance from it within each player."""

    @property
    def stored_cells(self) -> Cells:
        # References at equal distances still differ, so each is marked with its number.
        distances = self.cells.values
        return Cells(distances, (distances > 0) * np.arange(1.0, len(self) + 1)[:, np.newaxis])


class Play:
    """One subject's job. It is the engine's `Played`, once `next` has no more to give.

    `passes` is for a language model, whose rows are dear and of whose players few matter. It is the
    most model rows of any kind, so only those that the estimator cannot use check the model.
    """

    method, output = "sampling", "model output"
    choice: Choice
    noise: rules.ModelNoise | None = None
    _control: ImageControl | None = None

    def __init__(
        self,
        subject: Subject,
        neighbourhood: Neighbourhood | None,
        request: Request,
        threads: int,
        passes: int | None,
    ) -> None:
        if len(subject.names) > core.MOST_PLAYERS:
            raise ValueError(
                f"{subject.title} has {len(subject.names):,} players, and the limit is "
                f"{core.MOST_PLAYERS:,}; use a coarser split= or segments="
            )
        self.subject, self._request, self._threads = subject, request, threads
        self._neighbourhood = neighbourhood
        # A table needs a column, so an input with no players gets one that never differs.
        distances = subject.distances(neighbourhood) if subject.names else np.zeros((1, 1))
        self.background = _Distances(distances, feature_names=subject.names or [""])
        self._row = self.background.align(np.zeros_like(distances[:1]))
        in_raw_units = None if neighbourhood is None else replace(neighbourhood, scale=None)
        self._variants = Variants(self.background, [in_raw_units])
        per_reference = _BASE_ROWS + _ROWS_FOR_EACH_PLAYER * len(subject.names)
        self._usual_budget = per_reference * min(subject.references, _MOST_MULTIPLE)
        self._options = self._core_options(passes)
        self.model_rows, self.finished = 0, False
        # The estimator takes coalitions with their complements, and none twice.
        every = 1 << len(subject.names)
        self.spare_rows = None if passes is None else max(passes - every, passes % 2)

    def _core_options(self, passes: int | None) -> core.Options:
        subject, request = self.subject, self._request
        options = request.core_options(self._variants, "auto")
        # The row is the same for every input, so the content goes into the seed.
        key = request.seed.to_bytes(8, "little")
        digest = hashlib.blake2b(subject.content(), digest_size=8, key=key).digest()
        options.seed = int.from_bytes(digest, "little")
        if passes is not None:
            options.budget, options.few_matter = passes - 1 - subject.references, True
            return options
        whom = f"the {len(subject.names):,} players of {subject.title}"
        check_budget(self.background, self._row, options, self._threads, whom=whom)
        if request.budget is None and request.tol is None:
            options.budget = self._usual_budget
            references = references_of(self.background)
            if demand := references.unmet_demand(self._row.cells(), options, self._threads):
                options.budget = int(demand[0])
        return options

    def unmixed(self, *, whole: bool) -> Mixes:
        """The whole input, or else each of its references."""
        count = 1 if whole else self.subject.references
        return Mixes(
            self.subject, np.full((count, len(self.subject.names)), whole), np.arange(count)
        )

    def start(self, whole: Floats, references: Floats, choice: Choice, scorer: Scorer) -> None:
        """Takes the model's `(K,)` outputs for the input and `(references, K)` for the rest."""
        self.choice, self.columns = choice, choice.columns(whole)
        table, weighting, row = (
            references_of(self.background),
            self._variants.core,
            self._row.cells(),
        )
        references, outputs = references[:, self.columns], whole[np.newaxis, self.columns]
        self._job: Job
        if scorer.is_module and isinstance(self.subject, Patches) and self._variants.over == "all":
            control = ImageControl(self.subject, scorer, self.columns, self.background.cells.values)
            job = partial(GradientJob, table, weighting, references, row, outputs)
            self._control = control
            if (steps := control.steps(job, self._options)) is not None:
                self._job, self.method = steps, GRADIENTS
                return
        population = core.Population(table, weighting, references, self._options.steering_outputs)
        self._job = core.Job(population, weighting, row, outputs, self._options, self._threads)

    def next(self) -> Mixes | None:
        """The model rows of the next step, or None once there are no more."""
        while (count := self._job.next()) == 0:
            self._job.absorb(np.empty((0, len(self.columns))))
        if count is None:
            self.finished = True
            return None
        return Mixes.of(self.subject, self._job.batch(0, count))

    def absorb(self, outputs: Floats) -> None:
        self._job.absorb(outputs[:, self.columns])

    def progress(self, more_rows: int) -> float:
        """The share that is done, with so many rows of the step in hand."""
        spent = self.model_rows + more_rows
        # Under a tolerance the budget is only a ceiling, and the end cannot be foreseen.
        tolerant = self._request.tol is not None
        expected = max(self._usual_budget, 2 * spent) if tolerant else self._options.budget
        every = self.subject.references << len(self.subject.names)
        return 1.0 if self.finished else min(1.0, spent / min(expected, every))

    def explanation(self) -> Explanation:
        arrays = self._job.results()
        self.model_rows += self._control.model_rows if self._control else 0
        if self.choice.is_top:
            arrays["chosen_outputs"] = np.array([self.columns])
        e = results.explanation(self, self._row, self._variants, self._request, arrays)
        return replace(
            e if self.subject.names else _without_features(e),
            neighbourhood=self._neighbourhood,
            background_fingerprint=None,
            **self.subject.fields(),
        )


class Call:
    """One call on a model of texts or images. `subject(i)` reads the i-th input."""

    def __init__(
        self,
        scorer: Scorer,
        subject: Callable[[int], Subject],
        request: Request,
        outputs: Outputs,
        threads: int,
        neighbourhood: Neighbourhood | None = None,
        passes: int | None = None,
    ) -> None:
        self._scorer, self._subject = scorer, subject
        request = replace(request, provenance=scorer.provenance)
        self._request, self._outputs = request, outputs
        self._play = partial(
            Play, neighbourhood=neighbourhood, request=request, threads=threads, passes=passes
        )
        # By form, the outputs for the references that subjects have in common.
        self._shared: dict[Hashable, Floats] = {}
        # The tables of outputs that `ModelNoise` takes.
        self._repeats: list[Floats] = []
        self._warned = False

    def explanations(self, count: int) -> list[Explanation]:
        return explain_each(count, _INPUTS_AT_ONCE, self._request, _FEWER_MODEL_ROWS, self._explain)

    def _explain(self, chunk: Chunk) -> Iterator[Explanation]:
        """Gives each result as soon as those before it are finished too."""
        plays = [self._play(self._subject(i)) for i in range(chunk.start, chunk.stop)]
        # The model rows so far of the input with the most players, until a few are repeated.
        seen, given = self._start(plays), 0
        while given < len(plays):
            steps = {play: step for play in plays if not play.finished and (step := play.next())}
            while self._repeats and given < len(plays) and plays[given].finished:
                yield self._explanation(plays[given])
                given += 1

            def report(sent: NDArray[np.intp], steps: dict[Play, Mixes] = steps) -> None:
                in_hand = dict(zip(steps, sent.tolist(), strict=True))
                if sent.any():
                    chunk.report(sum(play.progress(in_hand.get(play, 0)) for play in plays))

            for play, outputs in self._scores(steps, report).items():
                play.absorb(outputs)
                seen[play].append((steps[play], outputs))
            if not self._repeats:
                widest = max(plays, key=lambda play: len(play.subject.names))
                self._repeat(widest, seen[widest])
            seen = {play: [] for play in plays}

    def _start(self, plays: list[Play]) -> dict[Play, list[tuple[Mixes, Floats]]]:
        """Starts the jobs. Returns the model rows that this took, with their outputs."""
        wholes = {play: play.unmixed(whole=True) for play in plays}
        hidden, forms = {}, set(self._shared)
        for play in plays:
            if not (play.subject.shares_references and play.subject.form in forms):
                hidden[play] = play.unmixed(whole=False)
            forms.add(play.subject.form)
        of_wholes, of_hidden = self._scores(wholes), self._scores(hidden)
        for play in plays:
            subject = play.subject
            references = of_hidden[play] if play in hidden else self._shared[subject.form]
            if subject.shares_references:
                self._shared[subject.form] = of_hidden[play] = references
            choice = self._scorer.choose(self._outputs)
            play.start(of_wholes[play][0], references, choice, self._scorer)
        return {
            play: [(wholes[play], of_wholes[play]), (play.unmixed(whole=False), of_hidden[play])]
            for play in plays
        }

    def _scores(
        self, wanted: dict[Play, Mixes], report: Report | None = None
    ) -> dict[Play, Floats]:
        outputs = self._scorer.scores(list(wanted.values()), report)
        for play, mixes in wanted.items():
            play.model_rows += len(mixes)
        return dict(zip(wanted, outputs, strict=True))

    def _repeat(self, play: Play, seen: list[tuple[Mixes, Floats]]) -> None:
        """Evaluates a few model rows again, in a company of all sizes, to see any noise."""
        kept = np.concatenate([mixes.kept for mixes, _ in seen])
        references = np.concatenate([mixes.references for mixes, _ in seen])
        outputs = np.concatenate([outputs for _, outputs in seen])
        by_size = np.argsort(kept.sum(axis=1), kind="stable")
        spare = play.spare_rows
        count = _REPEATED_ROWS if spare is None else max(1, min(spare, _REPEATED_ROWS, len(kept)))
        chosen = by_size[np.linspace(0, len(kept) - 1, count).astype(np.intp)]
        few = {play: Mixes(play.subject, kept[chosen], references[chosen])}
        first = outputs[chosen] if spare == 0 else self._scores(few)[play]
        second = self._scores(few)[play] if spare is None else first
        self._repeats = [outputs, outputs[chosen], first, second]

    def _explanation(self, play: Play) -> Explanation:
        outputs, amid_others, first, second = (each[:, play.columns] for each in self._repeats)
        noise = rules.ModelNoise(outputs, amid_others, first, second, False, False)
        if noise.deviation:
            play.noise = noise
            if not self._warned:
                self._warned = True
                warn_of_noise(noise)
        return play.explanation()


def _without_features(e: Explanation) -> Explanation:
    empty = e.values[:, :0]
    return replace(
        e,
        values=empty,
        sampling_error=empty.copy(),
        background_error=empty.copy(),
        feature_names=[],
        column_names=[],
        column_players=e.column_players[:0],
    )
