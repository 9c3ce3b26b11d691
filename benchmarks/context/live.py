"""With the model itself: the time beside Captum, and the drop beside ContextCite's method."""

import argparse
import warnings
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Lasso

import nearshap as ns
from benchmarks.context.questions import HEADLINE, SOURCES, Question, among_others
from benchmarks.context.tabulate import pretrained, token_scores
from benchmarks.helpers.measure import print_table, rounded, timed
from benchmarks.helpers.workloads import Array
from nearshap._explainers.context.causal import CausalModel
from nearshap._explainers.context.prompts import Prompts

PASSES, TOPS = (32, 64), (1, 3)
# The number of questions for each number of sources. A pass over a hundred takes a second.
QUESTIONS = {30: 6, 100: 3}
_PERMUTATIONS = 3
# ContextCite's defaults (Cohen-Wang, Shah, Georgiev and Madry, 2024).
_KEPT_SHARE, _LASSO_ALPHA = 0.5, 0.01


def captum_seconds(model: Any, tokenizer: Any, question: Question) -> tuple[float, int]:
    """With one pass for the whole answer, which is its quickest way. Also gives the passes."""
    from captum import attr

    prompts, passes = Prompts(None, tokenizer), []

    def prompt(*sources: str) -> str:
        passes.append(1)
        return prompts.text(" ".join(filter(None, sources)), question.text)

    given = attr.TextTemplateInput(prompt, question.sources)
    method = attr.LLMAttribution(attr.ShapleyValueSampling(model), tokenizer)
    options = {"n_samples": _PERMUTATIONS, "forward_in_tokens": False}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        _, seconds = timed(lambda: method.attribute(given, question.answer, **options))
    return seconds, len(passes)


def times(model: Any, tokenizer: Any) -> None:
    explainer, lines = ns.ContextExplainer(model, tokenizer), []
    for question in HEADLINE[:3]:
        theirs, passes = captum_seconds(model, tokenizer, question)
        asked = " ".join(question.sources), question.text, question.answer
        e, ours = timed(lambda: explainer(*asked, budget=passes))  # noqa: B023 (it is called at once)
        assert e.model_rows == passes
        lines.append([question.name, passes, ours, theirs, rounded(ours / theirs)])
    header = ["Question", "Passes", "nearshap s", "Captum s", "Ratio"]
    print_table(f"Time for {SOURCES} sources", header, lines)


def context_cite(kept: Any, tokens: Array) -> Array:
    """A lasso of the answer's log odds for each token, on standardised flags."""
    whole = tokens.sum(axis=1)
    odds = (whole - np.log1p(-np.exp(whole))) / tokens.shape[1]
    scale = np.where(kept.std(axis=0) > 0, kept.std(axis=0), 1)
    return np.asarray(Lasso(_LASSO_ALPHA).fit(kept / scale, odds).coef_ / scale)


def drops_for(model: Any, tokenizer: Any, question: Question, count: int) -> Array:
    """By passes, then number of leading sources removed, then nearshap and ContextCite."""
    scorer, sources = CausalModel(model, Prompts(None, tokenizer)), among_others(question, count)
    explainer = ns.ContextExplainer(model, tokenizer)
    kept = np.random.default_rng(0).random((max(PASSES), count)) < _KEPT_SHARE
    tokens = token_scores(scorer, question, sources, kept)
    without = []
    for passes in PASSES:
        e = explainer(
            " ".join(sources), question.text, question.answer, budget=passes, progress=False
        )
        assert len(e.feature_names) == count
        scores = e.values[0].sum(axis=1), context_cite(kept[:passes], tokens[:passes])
        ranks = [np.argsort(np.argsort(-each, kind="stable")) for each in scores]
        without += [each >= top for top in TOPS for each in ranks]
    left = token_scores(scorer, question, sources, np.array(without)).sum(axis=1)
    return np.asarray(e.predictions.sum() - left).reshape(len(PASSES), len(TOPS), 2)


def drops(model: Any, tokenizer: Any) -> None:
    lines = []
    for count, questions in QUESTIONS.items():
        found = [drops_for(model, tokenizer, each, count) for each in HEADLINE[:questions]]
        for passes, means in zip(PASSES, np.mean(found, axis=0), strict=True):
            lines.append([count, questions, passes, *means.ravel().tolist()])
    sides = [f"Top {top}: {side}" for top in TOPS for side in ("nearshap", "ContextCite")]
    print_table("Mean drop in log-probability", ["Sources", "Questions", "Passes", *sides], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("times", "drops"))
    only, loaded = parser.parse_args().only, pretrained()
    for part in (times, drops):
        if only in (None, part.__name__):
            part(*loaded)


if __name__ == "__main__":
    main()
