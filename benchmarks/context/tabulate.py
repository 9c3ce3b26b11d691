"""Scores every coalition of each question's sources, once. It needs PyTorch and transformers."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.context.questions import HEADLINE, MODEL, SOURCES, TABLES, TUNING, Question
from benchmarks.single_baseline.inputs import coalitions
from nearshap._explainers.context.causal import CausalModel
from nearshap._explainers.context.prompts import Prompts


def pretrained() -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(MODEL)


def token_scores(
    model: CausalModel, question: Question, sources: Sequence[str], kept: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """For each row of `kept`, the log-probability of each token of the answer."""
    contexts = [" ".join(compress(sources, row)) for row in kept]
    found = dict(model.scores(contexts, question.text, question.answer))
    return np.array([found[i] for i in range(len(kept))])


def main() -> None:
    TABLES.mkdir(parents=True, exist_ok=True)
    model, tokenizer = pretrained()
    scorer = CausalModel(model, Prompts(None, tokenizer))
    for question in (*TUNING, *HEADLINE):
        if not question.path.exists():
            scores = token_scores(scorer, question, question.sources, coalitions(SOURCES))
            np.save(question.path, scores.sum(axis=1))


if __name__ == "__main__":
    main()
