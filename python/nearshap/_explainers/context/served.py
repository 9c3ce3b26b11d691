"""Scores an answer through the user's function, such as the client of a server."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeAlias

import numpy as np

from nearshap._explainers.context.prompts import Prompts, check_window
from nearshap._explainers.model.dispatch import resolved
from nearshap._support.types import Floats

# From prompts and an answer to, for each prompt, the log-probabilities of the answer's tokens.
Function: TypeAlias = Callable[[list[str], str], object]


class ServedModel:
    """A `LanguageModel` that is only called."""

    def __init__(self, function: Function, prompts: Prompts) -> None:
        self._function, self.prompts = function, prompts

    def fresh(self) -> Self:
        return self

    def answer(self, context: str, question: str) -> str:
        raise ValueError("a function only scores an answer, so pass the one that the model gave")

    def counts(self, question: str, starts: Sequence[str]) -> list[int]:
        """Only the function knows its tokens, so it is asked, with the shortest prompt."""
        return [len(found) for start in starts for _, found in self.scores([""], question, start)]

    def scores(
        self, contexts: Sequence[str], question: str, answer: str
    ) -> Iterator[tuple[int, Floats]]:
        prompts = self.prompts
        if prompts.tokenizer is not None:
            longest = len(prompts.tokens(max(contexts, key=len), question))
            window = prompts.tokenizer.model_max_length
            check_window(longest, len(prompts.answer_tokens(answer)), window)
        returned = resolved(
            self._function([prompts.text(each, question) for each in contexts], answer)
        )
        try:
            rows = [np.asarray(row, np.float64).ravel() for row in returned]  # type: ignore[attr-defined]
        except (TypeError, ValueError):
            rows = []
        if len(rows) != len(contexts) or not all(map(len, rows)):
            raise ValueError(
                "the function must return, for each prompt, the log-probabilities of the answer's "
                f"tokens; for {len(contexts):,} prompts it gave {returned!r:.100}"
            )
        yield from enumerate(rows)
