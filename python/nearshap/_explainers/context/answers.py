"""An answer's sentences as the outputs of a game, with scores that outlive a failure."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from nearshap._explainers.context.prompts import Prompts
from nearshap._explainers.media.splitting import Span, splitter
from nearshap._explainers.media.subject import numbered
from nearshap._support.types import Floats


class LanguageModel(Protocol):
    prompts: Prompts

    def fresh(self) -> "LanguageModel":
        """One for a call of its own."""

    def answer(self, context: str, question: str) -> str: ...

    def counts(self, question: str, starts: Sequence[str]) -> list[int]:
        """The number of tokens in each of these starts of an answer."""

    def scores(
        self, contexts: Sequence[str], question: str, answer: str
    ) -> Iterator[tuple[int, Floats]]:
        """In any order: a context's position, and the log-probability of each token of `answer`."""


class Answer:
    """A function from contexts to the log-probability of each sentence, given those before it.

    A token belongs to the sentence in which it ends, and the space between two to the second.
    """

    def __init__(self, model: LanguageModel, question: str, text: str) -> None:
        self._model, self._question, self.text = model.fresh(), question, text
        self.spans = splitter("sentences")(text)
        if not self.spans:
            raise ValueError(f"the answer is {text!r}, so there is nothing to explain")
        self._firsts: list[int] | None = None  # the number of each sentence's first token
        self._tokens = 0
        self._scored: dict[bytes, Floats] = {}
        self._kept: dict[bytes, Floats] = {}

    @property
    def names(self) -> list[str]:
        return numbered(self.text[start:stop] for start, stop in self.spans)

    def keep_scores(self) -> int:
        """After a failure: each score so far will be given once more, with no call. Counts them."""
        self._kept |= self._scored
        return len(self._kept)

    def __call__(self, contexts: list[str]) -> Floats:
        keys = [hashlib.blake2b(c.encode(), digest_size=16).digest() for c in contexts]
        rows = [self._kept.pop(key, None) for key in keys]
        if asked := [i for i, row in enumerate(rows) if row is None]:
            wanted = [contexts[i] for i in asked]
            for at, tokens in self._model.scores(wanted, self._question, self.text):
                rows[asked[at]] = row = self._by_sentence(tokens)
                if np.isfinite(row).all():
                    self._scored[keys[asked[at]]] = row
        return np.array(rows)

    def _by_sentence(self, tokens: Floats) -> Floats:
        if self._firsts is None:
            self._firsts, self._tokens = self._divided(len(tokens)), len(tokens)
        if len(self._firsts) > 1 and len(tokens) != self._tokens:
            raise ValueError(
                f"the model gave {self._tokens} log-probabilities for the answer after one prompt, "
                f"and {len(tokens)} after another; return those of the answer's tokens alone"
            )
        return np.add.reduceat(tokens, self._firsts)

    def _divided(self, tokens: int) -> list[int]:
        """Sentences that the tokens do not part are joined, as all are for a model of one score."""
        ends = [stop for _, stop in self.spans[:-1]] if tokens > 1 else []
        counts = self._model.counts(self._question, [self.text[:end] for end in ends])
        firsts = [0]
        spans: list[Span] = [self.spans[0]]
        for count, span in zip(counts, self.spans[1:], strict=False):
            if firsts[-1] < count < tokens:
                spans[-1:] = [(spans[-1][0], len(self.text[: span[0]].rstrip())), span]
                firsts.append(count)
        self.spans = [*spans[:-1], (spans[-1][0], self.spans[-1][1])]
        return firsts
