"""Cites the sources of an answer from a server with OpenAI's completions interface, such as vLLM.

python examples/served_context.py http://localhost:8000/v1/completions MODEL
"""

import json
import sys
import time
from dataclasses import dataclass
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import nearshap as ns

_TOO_MANY_REQUESTS, _FIRST_SERVER_ERROR = 429, 500


@dataclass(frozen=True)
class Completions:
    """For `ContextExplainer`. The server must echo a prompt with its log-probabilities."""

    url: str
    model: str
    attempts: int = 5
    pause: float = 1.0  # seconds, which double after each failed attempt

    def __call__(self, prompts: list[str], answer: str) -> list[list[float]]:
        texts = [prompt + answer for prompt in prompts]
        asked = {"model": self.model, "prompt": texts, "echo": True, "logprobs": 0, "max_tokens": 1}
        choices = sorted(self._post(asked)["choices"], key=lambda choice: choice["index"])
        return [
            _within(choice["logprobs"], len(prompt), len(text))
            for choice, prompt, text in zip(choices, prompts, texts, strict=True)
        ]

    def _post(self, asked: dict[str, object], attempt: int = 1) -> Any:
        request = Request(
            self.url, json.dumps(asked).encode(), {"Content-Type": "application/json"}
        )
        try:
            with urlopen(request, timeout=600) as response:
                return json.load(response)
        except OSError as error:
            status = error.code if isinstance(error, HTTPError) else _FIRST_SERVER_ERROR
            passing = status == _TOO_MANY_REQUESTS or status >= _FIRST_SERVER_ERROR
            if attempt == self.attempts or not passing:
                raise
        time.sleep(self.pause * 2 ** (attempt - 1))
        return self._post(asked, attempt + 1)


def _within(logprobs: Any, start: int, stop: int) -> list[float]:
    """The log-probabilities of the tokens that hold any character from `start` up to `stop`."""
    starts = logprobs["text_offset"]
    tokens = zip(logprobs["token_logprobs"], starts, [*starts[1:], stop], strict=True)
    return [
        score for score, first, end in tokens if (end > start or first >= start) and first < stop
    ]


if __name__ == "__main__":
    explainer = ns.ContextExplainer(Completions(*sys.argv[1:3]), concurrency=8)  # type: ignore[arg-type]
    passages = ["The museum opens at nine.", "Entry costs twelve euros.", "It has a garden."]
    print(explainer(passages, "What does entry cost?", " Twelve euros.").reasons(2))
