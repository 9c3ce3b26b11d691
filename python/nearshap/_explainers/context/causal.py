"""Scores an answer with a transformers causal model, and generates one.

Prompts run in sorted order, so that each starts like the one before and takes over the keys and
values of those tokens. Padding goes on the right, where no token of a causal model can see it.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import torch
from transformers import DynamicCache, GenerationConfig
from transformers.cache_utils import DynamicLayer

from nearshap._explainers.context.prompts import Prompts, check_window
from nearshap._explainers.model.modes import Watch
from nearshap._support.types import Floats

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# The keys and values of the last pass, under the name by which the model gave them and takes them,
# which differs between versions of transformers. It is empty if later passes may not use them.
_Cache: TypeAlias = dict[str, DynamicCache]

# The most tokens of an answer that is generated. Chosen: a few paragraphs.
_ANSWER_TOKENS = 256
# Prompts share a pass while its new tokens times the parameters stay below this, on a processor and
# on an accelerator. Fewer do not hide a pass's fixed cost, and more add padding and share fewer
# tokens. The first was tuned with `benchmarks.context`, and the second chosen.
_PASS_WORK, _ACCELERATED_PASS_WORK = 4e10, 5e12
# The most tokens, old and new, and the most logits in a shared pass. Chosen to bound its memory.
_PASS_TOKENS, _PASS_LOGITS = 4096, 1 << 25
# These encodings of position change with the length of the whole sequence.
_BY_LENGTH = ("dynamic", "longrope")


class CausalModel:
    """A `LanguageModel` that runs here. It keeps its last pass, so a call needs a `fresh` one."""

    def __init__(self, model: "PreTrainedModel", prompts: Prompts) -> None:
        if model.config.is_encoder_decoder or not model.can_generate():
            raise TypeError(
                f"a {type(model).__name__} is no causal language model; load one with "
                "AutoModelForCausalLM, or pass a function that scores the answer"
            )
        assert prompts.tokenizer is not None
        self._model, self.prompts, self._watch = model, prompts, Watch(model)
        config = model.config.get_text_config()
        limits = (
            getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len")
        )
        self._window = int(next(filter(None, limits), prompts.tokenizer.model_max_length))
        positions = str(getattr(config, "rope_parameters", ""))
        self._by_length = any(name in positions for name in _BY_LENGTH)
        self._vocabulary, self._parameters = config.vocab_size, model.num_parameters()
        self._cache: _Cache = {}
        self._last_prompt: list[int] = []

    def fresh(self) -> Self:
        own = copy.copy(self)
        own._cache = {}
        return own

    def answer(self, context: str, question: str) -> str:
        """The greedy one, whatever sampling and penalties the model's own settings ask for."""
        tokens, tokenizer = self.prompts.tokens(context, question), self.prompts.tokenizer
        assert tokenizer is not None
        check_window(len(tokens), 1, self._window)
        ends = self._model.generation_config.eos_token_id
        greedy = GenerationConfig(
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            no_repeat_ngram_size=0,
            max_new_tokens=min(_ANSWER_TOKENS, self._window - len(tokens)),
            eos_token_id=tokenizer.eos_token_id if ends is None else ends,
            pad_token_id=0,  # which one sequence never needs
        )
        ids = torch.tensor([tokens], device=self._model.device)
        with torch.no_grad(), self._watch.evaluating():
            whole = self._model.generate(
                ids, attention_mask=torch.ones_like(ids), generation_config=greedy
            )
        return str(tokenizer.decode(whole[0, len(tokens) :], skip_special_tokens=True))

    def counts(self, question: str, starts: Sequence[str]) -> list[int]:
        del question
        return [len(self.prompts.answer_tokens(start)) for start in starts]

    def scores(
        self, contexts: Sequence[str], question: str, answer: str
    ) -> Iterator[tuple[int, Floats]]:
        targets = self.prompts.answer_tokens(answer)
        prompts = [self.prompts.tokens(context, question) for context in contexts]
        check_window(max(map(len, prompts)), len(targets), self._window)
        if not all(prompts):
            raise ValueError("with no source the prompt has no tokens; put some words in template")
        waiting = sorted(range(len(prompts)), key=prompts.__getitem__, reverse=True)
        while waiting:
            # A pass changes the cache, so one that fails must leave none.
            cache, before, self._cache = self._cache, self._last_prompt, {}
            batch = [waiting.pop()]
            # The last token of a prompt gives the first of the answer, and so is always run.
            shared = _common(before, prompts[batch[0]][:-1]) if cache else 0
            while cache and waiting:
                more = [prompts[i] for i in (*batch, waiting[-1])]
                fewer = min(shared, _common(before, more[-1][:-1]))
                if not self._fit_one_pass(more, fewer, len(targets)):
                    break
                batch.append(waiting.pop())
                shared = fewer
            found, self._cache = self._pass([prompts[i] for i in batch], targets, cache, shared)
            self._last_prompt = prompts[batch[-1]]
            yield from zip(batch, found, strict=True)

    def _fit_one_pass(self, prompts: Sequence[list[int]], shared: int, answer: int) -> bool:
        count, lengths = len(prompts), list(map(len, prompts))
        most = _PASS_WORK if self._model.device.type == "cpu" else _ACCELERATED_PASS_WORK
        return bool(
            count * (max(lengths) + answer - shared) * self._parameters <= most
            and count * (max(lengths) + answer) <= _PASS_TOKENS
            and count * (max(lengths) - min(lengths) + answer) * self._vocabulary <= _PASS_LOGITS
        )

    def _pass(
        self,
        prompts: Sequence[list[int]],
        targets: list[int],
        cache: _Cache,
        shared: int,
    ) -> tuple[Floats, _Cache]:
        """Each target's log-probability after each prompt, and the cache if later ones may use it.

        The last row of `cache` starts with the `shared` tokens that all the prompts start with.
        """
        device, count = self._model.device, len(prompts)
        longest = max(map(len, prompts))
        padding = [longest - len(prompt) for prompt in prompts]
        rows = [
            [*p[shared:], *targets[:-1], *[p[-1]] * n]
            for p, n in zip(prompts, padding, strict=True)
        ]
        for layer in (layer for held in cache.values() for layer in held.layers):
            layer.keys = layer.keys[-1:, :, :shared].expand(count, -1, -1, -1)
            layer.values = layer.values[-1:, :, :shared].expand(count, -1, -1, -1)
        with torch.no_grad(), self._watch.evaluating():
            output = self._model(
                input_ids=torch.tensor(rows, device=device),
                attention_mask=torch.ones(
                    count, shared + len(rows[0]), dtype=torch.long, device=device
                ),
                use_cache=True,
                logits_to_keep=len(targets) + max(padding),
                **(cache if shared else {}),
            )
        end, wanted = output.logits.shape[1], torch.tensor(targets, device=device)[:, None]
        found = [
            logits[end - n - len(targets) : end - n].float().log_softmax(1).gather(1, wanted)[:, 0]
            for logits, n in zip(output.logits, padding, strict=True)
        ]
        later = {name: part for name, part in output.items() if self._lends(part)}
        return torch.stack(found).cpu().numpy().astype(np.float64), later

    def _lends(self, cache: object) -> bool:
        """Whether another prompt gets the same scores from the start of this cache as alone.

        A sliding window or a recurrent state keeps no start. In half precision, the rounding of a
        score changes with the shape of its pass, by up to some tenths.
        """
        return (
            isinstance(cache, DynamicCache)
            and type(cache) is DynamicCache
            and not self._by_length
            and all(
                type(layer) is DynamicLayer
                and layer.keys is not None
                and layer.keys.element_size() >= 4
                for layer in cache.layers
            )
        )


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    """The length of the start that both have."""
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
