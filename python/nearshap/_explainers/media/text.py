"""Shapley values for the words of a text."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from nearshap._engine import Outputs, Request
from nearshap._explainers.base import described, model_name, option_name
from nearshap._explainers.media.game import Call
from nearshap._explainers.media.scorer import Scorer
from nearshap._explainers.media.splitting import Split, splitter
from nearshap._explainers.media.words import Words
from nearshap._results.explanation import Explanation
from nearshap._support.options import thread_limit

# A character counts for so many of a batch's 8 MiB. Chosen: by default a batch has up to 16,384
# characters, or some 4,000 tokens, for which GPT-2's logits alone take 0.8 GB. One who sets
# `batch_rows` knows what the model can take, and may have eight times as many.
_CHARACTER_BYTES, _CHARACTER_BYTES_IF_SET = 512, 64
_BATCH_TEXTS = 512


class TextExplainer:
    """Shapley values for the words, sentences or tokens of a text, with error bars.

    Args:
        model: takes a list of strings, and returns `(n,)` or `(n, K)` numbers. A transformers
            pipeline for text classification works as it is.
        mask: what a hidden player becomes, such as `"[MASK]"`. With None it is removed.
        split: `"words"` makes a player of each word and punctuation mark, and of each character
            in scripts without spaces. It may also be `"sentences"`, a Hugging Face tokenizer, or a
            function from a text to a list of its pieces or of their `(start, stop)`.
        output_names: one for each of the model's outputs; a pipeline's labels by default.
        batch_rows: the most texts in one call of the model. By default, as many as hold
            16,384 characters, up to 512.
        concurrency: the most calls of the model in flight at once.
        threads: the most threads for nearshap's own work.
    """

    def __init__(
        self,
        model: Callable[[list[str]], object],
        *,
        mask: str | None = None,
        split: Split = "words",
        output_names: Sequence[str] | None = None,
        batch_rows: int | None = None,
        concurrency: int = 1,
        threads: int | None = None,
    ) -> None:
        if not isinstance(mask, str | None):
            raise TypeError(f"mask must be a string such as '[MASK]', or None; got {mask!r}")
        self._mask, self._split = mask, splitter(split)
        most = _BATCH_TEXTS if batch_rows is None else batch_rows
        self._scorer = Scorer(model, output_names, most, concurrency)
        self._character_bytes = _CHARACTER_BYTES if batch_rows is None else _CHARACTER_BYTES_IF_SET
        self._threads = thread_limit(threads)
        self._facts = [model_name(model), f"mask={mask!r}", f"split={option_name(split)}"]

    def __repr__(self) -> str:
        return described(self, self._facts)

    def __call__(
        self,
        texts: str | Iterable[str],
        *,
        budget: int | None = None,
        tol: float | None = None,
        outputs: Outputs = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> list[Explanation]:
        """One `Explanation`, of one row, for each text.

        Args:
            texts: a string, or a list, array or Series of strings.
            budget: the most model rows that hide some of one text's players. The default is
                `256 + 4 * players`, which is exact for up to 8 players.
            tol: stop once the largest sampling error is at most this times the largest absolute
                value. `converged` says whether it got there within the budget, which is then 2
                million by default.
            outputs: the outputs to explain: a position or name, a list of them, or `"top"` for
                each text's largest, which the result's `chosen_outputs` records. All by default.
            seed: with the text, this decides the sampled coalitions.
            progress: None shows a bar on long work in a terminal or notebook.
        """
        request = Request(budget=budget, tol=tol, seed=seed, progress=progress)
        listed = as_texts(texts)

        def words(i: int) -> Words:
            text = listed[i]
            return Words(text, self._split(text), self._mask, f"text {i}", self._character_bytes)

        return Call(self._scorer, words, request, outputs, self._threads).explanations(len(listed))


def as_texts(texts: object, noun: str = "text") -> list[str]:
    if isinstance(texts, str):
        return [str(texts)]
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    if is_table or not isinstance(texts, Iterable):
        raise TypeError(
            f"{noun}s must be a string, or a list or one column of them; "
            f"got a {type(texts).__name__}"
        )
    listed = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    for i, text in enumerate(listed):
        if not isinstance(text, str):
            raise TypeError(
                f"{noun} {i} is {text!r:.40}, not a string; decode bytes, and drop missing ones or "
                "fill them with ''"
            )
    return [str(text) for text in listed]
