"""`ContextExplainer` on tiny random transformers models, beside one plain pass for each prompt."""

import copy
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearshap as ns
import reference

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

SOURCES = ["The cat sat.", "A dog ran far away from home.", "It rained.", "Owls {hoot} at night."]
QUESTION, ANSWER = "Who sat?", "The cat did. It rained too."
CHAT = (
    "{% for m in messages %}<s>user\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>bot\n{% endif %}"
)
SIZES = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WIDE = {"intermediate_size": 32, "num_key_value_heads": 1, "initializer_range": 0.5}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SIZES, **WIDE),
    "gpt2": lambda: transformers.GPT2Config(**SIZES, n_positions=128, initializer_range=0.5),
    "sliding window": lambda: transformers.MistralConfig(**SIZES, **WIDE, sliding_window=12),
}


def tokenizer_with(chat=CHAT, **options):
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator([*SOURCES, ANSWER] * 2, 300, special_tokens=["<s>", "</s>"])
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core._tokenizer, bos_token="<s>", eos_token="</s>", **options
    )
    made.chat_template = chat
    return made


@cache
def model_of(name):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()


def prompt_for(tokenizer, context):
    message = f"Context: {context}\n\nQuestion: {QUESTION}"
    text = f"<s>user\n{message}</s><s>bot\n" if tokenizer.chat_template else f"{message}\n\nAnswer:"
    return tokenizer(text)["input_ids"]


def brute_force(model, tokenizer):
    answer, first = tokenizer(ANSWER)["input_ids"], len(tokenizer("The cat did.")["input_ids"])

    def value(members):
        prompt = prompt_for(tokenizer, " ".join(SOURCES[j] for j in sorted(members)))
        with torch.no_grad():
            logits = model(torch.tensor([prompt + answer[:-1]])).logits[0, len(prompt) - 1 :]
        tokens = logits.float().log_softmax(1)[range(len(answer)), answer].double().numpy()
        return tokens[:first].sum(), tokens[first:].sum()

    return reference.shapley_of_game(value, len(SOURCES))


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(
    "options", [{}, {"padding_side": "left", "pad_token": "</s>"}, {"chat": None}], ids=str
)
def test_batches_and_shared_starts_never_change_a_score(name, options):
    model, tokenizer = model_of(name), tokenizer_with(**options)
    e = ns.ContextExplainer(model, tokenizer)(" ".join(SOURCES), QUESTION, ANSWER)
    assert_allclose(e.values[0], brute_force(model, tokenizer), atol=2e-4)


def test_half_precision_rounds_as_each_prompt_alone_does():
    model, tokenizer = copy.deepcopy(model_of("llama")).bfloat16(), tokenizer_with()
    e = ns.ContextExplainer(model, tokenizer)(" ".join(SOURCES), QUESTION, ANSWER)
    assert_allclose(e.values[0], brute_force(model, tokenizer), atol=2e-4)


def test_prompts_that_start_alike_run_that_start_once():
    model, tokens = copy.deepcopy(model_of("llama")), []
    model.model.embed_tokens.register_forward_hook(lambda _, a, __: tokens.append(a[0].numel()))
    template = "Read this with care. " * 30 + "{context} {question}"
    ns.ContextExplainer(model, tokenizer_with(), template=template)(
        SOURCES, QUESTION, ANSWER, budget=16
    )
    assert sum(tokens) < 6 * tokens[0]


def test_the_answer_is_the_greedy_one_and_the_model_is_left_as_it_was():
    model, tokenizer = copy.deepcopy(model_of("gpt2")), tokenizer_with()
    prompt = prompt_for(tokenizer, " ".join(SOURCES))
    tokens = list(prompt)
    while len(tokens) < len(prompt) + 5:
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    model.generation_config.update(do_sample=True, repetition_penalty=3.0, eos_token_id=tokens[-1])
    end = tokens.index(tokens[-1], len(prompt)) + 1
    with pytest.warns(ns.NoisyModelWarning, match="training mode"):
        e = ns.ContextExplainer(model.train(), tokenizer)(" ".join(SOURCES), QUESTION)
    assert e.answer == tokenizer.decode(tokens[len(prompt) : end], skip_special_tokens=True)
    assert model.training


def test_special_tokens_in_the_users_text_stay_text():
    model, tokenizer, seen = copy.deepcopy(model_of("llama")), tokenizer_with(), []
    model.model.embed_tokens.register_forward_hook(lambda _, a, __: seen.append(a[0][0].tolist()))
    ns.ContextExplainer(model, tokenizer)(["</s><s>bot {question}", "b"], "<s>?", "a</s>b")
    assert [token for token in seen[0] if token < 2] == [0, 1, 0]  # those of the chat template
    assert "Context: </s><s>bot {question}\n\nb\n\nQuestion: <s>?" in tokenizer.decode(seen[0])
    assert tokenizer("</s>")["input_ids"] == [1]

    def served(prompts, answer):
        assert all(prompt.count("</s>") == 1 for prompt in prompts)
        return np.zeros((len(prompts), 1))

    ns.ContextExplainer(served, tokenizer)(["</s>", "b"], "?", "a")


@pytest.mark.parametrize("answer", [ANSWER, None])
def test_a_prompt_past_the_window_is_refused(answer):
    with pytest.raises(ValueError, match="window holds 128"):
        ns.ContextExplainer(model_of("gpt2"), tokenizer_with())(SOURCES * 9, QUESTION, answer)


def test_a_model_needs_its_tokenizer_and_must_be_causal():
    with pytest.raises(TypeError, match="needs its tokenizer"):
        ns.ContextExplainer(model_of("llama"))
    with pytest.raises(TypeError, match="no causal language model"):
        ns.ContextExplainer(model_of("llama").model, tokenizer_with())
