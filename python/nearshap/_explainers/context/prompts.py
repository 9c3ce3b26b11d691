"""From a context and a question to a model's prompt, in which the user's text stays text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_FIELD = re.compile(r"\{(context|question)\}")
_MESSAGE = "Context: {context}\n\nQuestion: {question}"
# Stands for the message while a chat template is rendered. It is a noncharacter, so none holds it.
_PLACE = "\ufdd0"


class Prompts:
    """The template, and round it the tokenizer's chat template if there is one."""

    def __init__(self, template: str | None, tokenizer: "PreTrainedTokenizerBase | None") -> None:
        self.tokenizer = tokenizer
        self._chats = bool(getattr(tokenizer, "chat_template", None))
        if template is None:
            template = _MESSAGE if self._chats else f"{_MESSAGE}\n\nAnswer:"
        if not isinstance(template, str):
            raise TypeError(f"template must be a string; got {template!r:.60}")
        self._template, self._fields = template, _FIELD.findall(template)
        if "context" not in self._fields:
            raise ValueError(
                f"template must hold {{context}}, and {{question}}; got {template!r:.80}"
            )
        added = {} if tokenizer is None else tokenizer.added_tokens_decoder
        special = sorted((token.content for token in added.values() if token.special), key=len)
        self._special = re.compile("|".join(map(re.escape, reversed(special))) or "(?!)")

    def check(self, question: str) -> None:
        if question and "question" not in self._fields:
            raise ValueError("template has no {question}, so the question would be left out")

    def text(self, context: str, question: str) -> str:
        """For a server, which reads special tokens wherever they are: the user's are broken up."""

        def defused(text: str) -> str:
            return self._special.sub(lambda found: "\N{WORD JOINER}".join(found[0]), text)

        return self._rendered(defused(context), defused(question))

    def tokens(self, context: str, question: str) -> list[int]:
        if not any(map(self._special.search, (context, question))):
            return self._encoded(self._rendered(context, question), first=True)
        # A tokenizer reads the stretches between special tokens apart. So those of the templates
        # are found with the user's text left out, and each stretch is then read as plain text.
        given = {"c": context, "q": question}
        outline = self._rendered(f"{_PLACE}c{_PLACE}", f"{_PLACE}q{_PLACE}")
        tokens: list[int] = []
        for i, part in enumerate(re.split(f"({self._special.pattern})", outline)):
            text = re.sub(f"{_PLACE}(.){_PLACE}", lambda found: given[found[1]], part)
            tokens += self._encoded(text, first=i == 0, plain=i % 2 == 0)
        return tokens

    def answer_tokens(self, answer: str) -> list[int]:
        return self._encoded(answer, plain=True)

    def _rendered(self, context: str, question: str) -> str:
        given = {"context": context, "question": question}
        message = _FIELD.sub(lambda found: given[found[1]], self._template)
        if self.tokenizer is None or not self._chats:
            return message
        turns = [{"role": "user", "content": message}]
        return str(
            self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        )

    def _encoded(self, text: str, *, first: bool = False, plain: bool = False) -> list[int]:
        """A chat template writes its own start token. Without one, the `first` text gets it."""
        assert self.tokenizer is not None
        encoded = self.tokenizer(
            text,
            add_special_tokens=first and not self._chats,
            split_special_tokens=plain,
            truncation=False,
            verbose=False,
        )
        return list(encoded["input_ids"])


def check_window(prompt: int, answer: int, window: int) -> None:
    """Each is a count of tokens."""
    if prompt + answer > window:
        raise ValueError(
            f"the prompt has {prompt:,} tokens and the answer needs {answer:,}, but the model's "
            f"window holds {window:,}. Nothing is cut: pass fewer or shorter sources"
        )
