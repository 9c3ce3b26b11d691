"""`ContextExplainer` on functions, whose games are known."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearshap as ns
import reference
from examples.served_context import Completions

QUESTION, ANSWER = "Which {one}?", "It is this. <b>And that.</b>"


def sources(count):
    return [f"Fact {j} holds." for j in range(count)]


class Served:
    """Gives each word of the answer an equal share of its sentence's log-probability."""

    def __init__(self, count, first, second=lambda kept: 0.0):
        self.facts, self.games, self.prompts = sources(count), (first, second), []

    def sentences(self, kept):
        return np.array([game(kept) - 30 for game in self.games])

    def __call__(self, prompts, answer):
        self.prompts += prompts
        kept = [np.array([fact in prompt for fact in self.facts]) for prompt in prompts]
        words = len(answer.split())
        return [np.repeat(self.sentences(each) / (3, 2), (3, 2))[:words] for each in kept]

    def truth(self):
        count = len(self.facts)
        return reference.shapley_of_game(
            lambda members: self.sentences(np.isin(range(count), list(members))), count
        )


def three_way(kept):
    return 6.0 * kept[:3].all() + 2.0 * kept[3] + np.sin(kept @ np.arange(len(kept))) / 4


def with_rest(count, core, seed):
    """A game of a few sources, in which the others matter a little, and less once those are in."""
    rng = np.random.default_rng(seed)
    chosen, (small, rest) = rng.permutation(count)[:3], rng.normal(size=(2, count)) / count**0.5

    def game(kept):
        strength = core(kept[..., chosen])
        return 10 * strength + kept @ small / 3 + (1 - strength) * (kept @ rest)

    truth = np.zeros(count)
    for order in (rng.permutation(count) for _ in range(150)):
        chain = np.tri(count + 1, count, -1, bool)[:, np.argsort(order)]
        truth[order] += (np.diff(game(chain)) - np.diff(game(~chain))) / 300
    return game, chosen, truth


@pytest.mark.parametrize("context", [sources(6), " ".join(sources(6))], ids=["passages", "text"])
def test_each_sentence_has_the_exact_values_and_keeps_its_span(context):
    model = Served(6, three_way, lambda kept: 3.0 * (kept[4] | kept[5]))
    e = ns.ContextExplainer(model)(context, QUESTION, ANSWER)
    assert_allclose(e.values[0], model.truth(), atol=1e-12)
    assert not e.sampling_error.any()
    assert [e.text[slice(*span)] for span in e.spans] == sources(6) == e.feature_names
    assert [e.answer[slice(*span)] for span in e.answer_spans] == e.output_names
    assert e.output_names == ["It is this.", "<b>And that.</b>"]
    assert all("Which {one}?" in prompt for prompt in model.prompts)


def test_citations_the_view_and_files_have_each_sentence(tmp_path):
    model = Served(6, lambda kept: 5.0 * kept[2], lambda kept: 3.0 * kept[4])
    ns.ContextExplainer(model)(sources(6), QUESTION, ANSWER).save(tmp_path / "e")
    e = ns.load(tmp_path / "e")
    cited = e.reasons(1)
    assert cited["feature"].tolist() == ["Fact 2 holds.", "Fact 4 holds."]
    assert cited["output"].tolist() == e.output_names
    assert cited["certain"].all()
    assert e.text[cited["start"][1] : cited["stop"][1]] == "Fact 4 holds."
    page = ns.plots.text(e)
    assert page.count("Fact 0 holds.") == 2
    assert "<b>" not in page
    assert "&lt;b&gt;And that." in ns.plots.text(e, output=1)


@pytest.mark.parametrize("count", [5, 10, 17, 40, 500])
@pytest.mark.parametrize("budget", [16, 17, 31, 64, 101])
def test_any_budget_is_spent_and_none_overspent(count, budget):
    model = Served(count, three_way)
    e = ns.ContextExplainer(model)(sources(count), QUESTION, "It is this.", budget=budget)
    assert e.model_rows == len(model.prompts) == min(budget, 2**count + 8)


@pytest.mark.parametrize(("count", "budget"), [(10, 30), (30, 32), (100, 32), (40, 120)])
def test_two_sources_that_each_suffice_are_both_found(count, budget):
    for seed in range(4):
        game, chosen, truth = with_rest(count, lambda kept: kept[..., :2].any(axis=-1), seed)
        explainer = ns.ContextExplainer(Served(count, game))
        e = explainer(sources(count), QUESTION, "It is this.", budget=budget, seed=seed)
        low, high = (end[0, :, 0] for end in e.interval())
        assert (low[chosen[:2]] > 0).all()
        assert np.mean((low <= truth) & (truth <= high)) >= 0.9
        assert_allclose(e.values[0, chosen[:2], 0], truth[chosen[:2]], rtol=0.15)


def test_intervals_hold_for_a_rule_of_three_that_the_budget_cannot_find():
    held = []
    for seed in range(12):
        game, chosen, truth = with_rest(100, lambda kept: kept.all(axis=-1), seed)
        e = ns.ContextExplainer(Served(100, game))(sources(100), "", "It is this.", budget=24)
        low, high = (end[0, chosen, 0] for end in e.interval())
        held += list((low <= truth[chosen]) & (truth[chosen] <= high))
    assert np.mean(held) >= 0.9


def test_sampled_values_near_brute_force_as_the_budget_grows():
    model = Served(11, three_way)
    truth, explain = model.truth()[:, 0], ns.ContextExplainer(model)
    for budget, most in [(80, 0.2), (600, 0.03)]:
        e = explain(sources(11), QUESTION, "It is this.", budget=budget)
        assert np.linalg.norm(e.values.ravel() - truth) < most * np.linalg.norm(truth)
    e = explain(sources(11), QUESTION, "It is this.", tol=0.05)
    assert e.converged.all()
    assert e.model_rows < 2**11


def test_an_async_function_and_any_batches_give_the_same():
    model = Served(20, three_way)

    async def remote(prompts, answer):
        await asyncio.sleep(0)
        return model(prompts, answer)

    expected = ns.ContextExplainer(model)(sources(20), QUESTION, ANSWER, budget=32)
    explainer = ns.ContextExplainer(remote, batch_rows=1, concurrency=4)
    found = asyncio.run(explainer.explain_async(sources(20), QUESTION, ANSWER, budget=32))
    assert_array_equal(found.values, expected.values)


def test_one_score_for_the_whole_answer_is_one_output():
    e = ns.ContextExplainer(lambda prompts, _: [-len(p) for p in prompts])(["a", "bc"], "", ANSWER)
    assert e.output_names == [ANSWER]


def test_a_model_that_does_not_repeat_itself_is_never_exact():
    rng = np.random.default_rng(0)
    explainer = ns.ContextExplainer(Served(4, lambda kept: kept[0] + rng.normal()))
    with pytest.warns(ns.NoisyModelWarning):
        assert explainer(sources(4), QUESTION, "It is this.").sampling_error.all()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((sources(501), "?", "a"), {}, "from 1 to 500 sources"),
        (("  ", "?", "a"), {}, "from 1 to 500 sources"),
        ((["a", None], "?", "a"), {}, "passage 1"),
        ((sources(3), "?"), {}, "pass the one that the model gave"),
        ((sources(3), "?", " "), {}, "nothing to explain"),
        ((sources(3), None, "a"), {}, "question must be a string"),
        ((sources(3), "?", "a"), {"budget": 15}, "at least 16"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ns.ContextExplainer(Served(3, np.sum))(*arguments, **options)


def test_a_bad_template_or_function_names_its_cause():
    with pytest.raises(ValueError, match="must hold"):
        ns.ContextExplainer(Served(3, np.sum), template="{question}")
    with pytest.raises(ValueError, match="would be left out"):
        ns.ContextExplainer(Served(3, np.sum), template="{context}")(sources(3), "?", "a")
    with pytest.raises(ValueError, match="log-probabilities of the answer's tokens"):
        ns.ContextExplainer(lambda prompts, answer: None)(sources(3), "?", "a")


@pytest.fixture
def server():
    """A completions server whose tokens are words. It answers `failures` with an error."""
    model = Served(12, three_way, lambda kept: 3.0 * kept[7])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if next(service.failures, False):
                return self.send_error(503)
            choices = [self.choice(i, text) for i, text in enumerate(asked["prompt"])]
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps({"choices": choices[::-1]}).encode())

        def choice(self, index, text):
            prompt, start, answer = text.partition(" It is")
            (scores,) = model([prompt], start + answer)
            offsets = [0, *(i for i in range(len(prompt), len(text)) if text[i] == " "), len(text)]
            logprobs = {"text_offset": offsets, "token_logprobs": [None, *scores, -9.0]}
            return {"index": index, "logprobs": logprobs}

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        service.model, service.failures = model, iter(())
        service.url = f"http://127.0.0.1:{service.server_port}/v1/completions"
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        service.shutdown()


@pytest.mark.parametrize("attempts", [1, 3])
def test_a_server_gives_the_functions_values_and_a_failed_request_loses_no_work(server, attempts):
    question = (sources(12), QUESTION, f" {ANSWER}")
    expected = ns.ContextExplainer(server.model)(*question, budget=64)
    passes, server.model.prompts = len(server.model.prompts), []
    client = Completions(server.url, "any", attempts=attempts, pause=0)
    explainer = ns.ContextExplainer(client, batch_rows=2, concurrency=3)
    server.failures = iter([False] * 12 + [True])
    if attempts == 1:
        with pytest.raises(HTTPError, match="keeps the scores of"):
            explainer(*question, budget=64)
    assert_allclose(explainer(*question, budget=64).values, expected.values)
    assert len(server.model.prompts) == passes
