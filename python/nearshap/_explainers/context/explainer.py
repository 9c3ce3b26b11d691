"""Shapley values for the sources in a language model's context."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nearshap._engine import Request
from nearshap._explainers.base import described, model_name, option_name
from nearshap._explainers.context.answers import Answer, LanguageModel
from nearshap._explainers.context.passages import Passages
from nearshap._explainers.context.prompts import Prompts
from nearshap._explainers.context.served import Function, ServedModel
from nearshap._explainers.media.game import Call
from nearshap._explainers.media.scorer import Scorer
from nearshap._explainers.media.splitting import Split, splitter
from nearshap._explainers.media.text import as_texts
from nearshap._explainers.media.words import Words
from nearshap._explainers.model import MOST_CONCURRENCY, awaiting
from nearshap._results.explanation import Explanation
from nearshap._results.provenance import Provenance
from nearshap._support.options import integer, thread_limit
from nearshap._support.versions import OLDEST_TRANSFORMERS, is_instance, older_than

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

MOST_SOURCES, LEAST_BUDGET = 500, 16
# The default budget has so many passes for each source, within these limits. Chosen: three tell
# apart two sources that each suffice, and long contexts make each pass dear.
_PASSES_EACH, _FEWEST_PASSES, _MOST_PASSES = 4, 64, 512
_MOST_PASSES_FOR_TOL = 4096  # chosen: hours of a small model on a processor
# A character counts for so many of a batch's 8 MiB. Chosen: a batch then has some 100,000 tokens.
_CHARACTER_BYTES = 16
# The most prompts in a batch. Chosen: a failed request costs few, and a model here shares many.
_SERVED_PROMPTS, _LOCAL_PROMPTS = 8, 128


class ContextExplainer:
    """Which sources in its context made a language model give its answer, with error bars.

    A source that is left out is removed from the prompt. A coalition is worth the log-probability
    of the answer, and each sentence of the answer is an output.

    Args:
        model: a transformers causal model or its pipeline; or a function, which may be `async def`,
            from a list of prompts and the answer to the log-probabilities of the answer's tokens
            after each prompt.
        tokenizer: the model's. If it has a chat template, the prompt is one message from the user
            in that. For a function it is optional.
        template: the message, with `{context}` and `{question}`. Other braces stay as they are.
        split: how a text is cut into sources, as in `TextExplainer`.
        batch_rows: the most prompts in one call of the model: by default 8 for a function.
        concurrency: the most calls of a function in flight at once.
        threads: the most threads for nearshap's own work.
    """

    def __init__(
        self,
        model: "PreTrainedModel | Function",
        tokenizer: "PreTrainedTokenizerBase | None" = None,
        *,
        template: str | None = None,
        split: Split = "sentences",
        batch_rows: int | None = None,
        concurrency: int = 1,
        threads: int | None = None,
    ) -> None:
        self._facts = [model_name(model), f"split={option_name(split)}"]
        self._provenance = Provenance.of(model)
        self._split, self._threads = splitter(split), thread_limit(threads)
        self._concurrency = integer("concurrency", concurrency, most=MOST_CONCURRENCY)
        self._model = _language_model(model, tokenizer, template)
        served = isinstance(self._model, ServedModel)
        if self._concurrency > 1 and not served:
            raise ValueError("concurrency= is for a function; a model here runs one pass at a time")
        usual = _SERVED_PROMPTS if served else _LOCAL_PROMPTS
        self._batch_rows = usual if batch_rows is None else integer("batch_rows", batch_rows)
        # By context, question and given answer: the work of calls that failed.
        self._unfinished: dict[tuple[str, str, str | None], Answer] = {}

    def __repr__(self) -> str:
        return described(self, self._facts)

    def __call__(
        self,
        context: str | Iterable[str],
        question: str,
        answer: str | None = None,
        *,
        budget: int | None = None,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> Explanation:
        """An `Explanation` of one row: a feature for each source, an output for each sentence.

        If the call fails or is interrupted, the explainer keeps the scores that it has. The same
        call again asks the model only for the rest.

        Args:
            context: a text, or a list of passages that play as they are. At most 500 sources.
            question: it is in every prompt.
            answer: what the model said. By default it is generated greedily, up to 256 tokens.
            budget: the most prompts to score, the whole one included: 16 or more. The default is 4
                for each source, but from 64 to 512. With `2 ** sources` the values are exact.
            tol: stop once the largest sampling error is at most this times the largest absolute
                value. The budget is then 4,096 by default.
            seed: with the context, this decides the sampled coalitions.
            progress: None shows a bar on long work in a terminal or notebook.
        """
        if budget is not None:
            integer("budget", budget, least=LEAST_BUDGET)
        request = Request(budget=budget, tol=tol, seed=seed, progress=progress)
        sources = self._sources(context)
        _check_text("question", question)
        if answer is not None:
            _check_text("answer", answer)
        self._model.prompts.check(question)
        key = (sources.text, question, answer)
        scored = self._unfinished.pop(key, None) or Answer(
            self._model, question, self._model.answer(*key[:2]) if answer is None else answer
        )
        usual = int(np.clip(_PASSES_EACH * len(sources.names), _FEWEST_PASSES, _MOST_PASSES))
        passes = request.budget or (usual if tol is None else _MOST_PASSES_FOR_TOL)
        scorer = Scorer(scored, None, self._batch_rows, self._concurrency)
        call = Call(scorer, lambda _: sources, request, None, self._threads, passes=passes)
        try:
            (e,) = call.explanations(1)
        except BaseException as error:
            if count := scored.keep_scores():
                self._unfinished[key] = scored
                error.add_note(
                    f"The explainer keeps the scores of {count:,} prompts. Make the same call "
                    "again, and it asks the model only for the rest."
                )
            raise
        return replace(
            e,
            output="log-probability",
            output_names=scored.names,
            answer=scored.text,
            **vars(self._provenance),
            answer_spans=np.array(scored.spans, np.intp),
        )

    explain_async = awaiting(__call__)

    def _sources(self, context: str | Iterable[str]) -> Words | Passages:
        if isinstance(context, Mapping | set | frozenset):
            raise TypeError(
                f"context must be a text or a list of passages; got a {type(context).__name__}"
            )
        passages = as_texts(context, "passage")
        for passage in passages:
            _check_text("context", passage)
        spans = self._split(context) if isinstance(context, str) else None
        if not 0 < (count := len(passages if spans is None else spans)) <= MOST_SOURCES:
            raise ValueError(
                f"the context must have from 1 to {MOST_SOURCES} sources, and has {count:,}"
                + "; pass a list of longer passages, or a coarser split=" * bool(count)
            )
        if spans is None:
            return Passages(passages, _CHARACTER_BYTES)
        return Words(passages[0], spans, None, "the context", _CHARACTER_BYTES)


def _language_model(
    model: "PreTrainedModel | Function",
    tokenizer: "PreTrainedTokenizerBase | None",
    template: str | None,
) -> LanguageModel:
    if is_instance(model, "transformers.pipelines.base", "Pipeline"):
        model, tokenizer = model.model, tokenizer or model.tokenizer  # type: ignore[union-attr]
    if tokenizer is not None and not hasattr(tokenizer, "added_tokens_decoder"):
        raise TypeError(f"tokenizer must be one of transformers'; got a {type(tokenizer).__name__}")
    if is_instance(model, "torch.nn", "Module") and hasattr(model, "config"):
        if older_than("transformers", OLDEST_TRANSFORMERS):
            raise ImportError(f"ContextExplainer needs transformers {OLDEST_TRANSFORMERS} or later")
        from nearshap._explainers.context.causal import CausalModel

        if tokenizer is None:
            raise TypeError(
                "a transformers model needs its tokenizer: ContextExplainer(model, tokenizer)"
            )
        return CausalModel(model, Prompts(template, tokenizer))
    if not callable(model):
        raise TypeError(
            "the model must be a transformers causal model, or a function of a list of prompts and "
            f"the answer; got a {type(model).__name__}"
        )
    return ServedModel(model, Prompts(template, tokenizer))


def _check_text(name: str, text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a string; got {text!r:.60}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{name} holds a character that no tokenizer can read: {error}") from None
