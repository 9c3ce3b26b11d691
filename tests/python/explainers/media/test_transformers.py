"""Pipelines around tiny networks with random weights."""

import numpy as np
import pytest
import torch

import nearshap as ns
import reference

tokenizers, hf = pytest.importorskip("tokenizers"), pytest.importorskip("transformers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "a", "fine", "film", "##s", "not", "!"]


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A", special_tokens=[("[CLS]", 2)]
    )
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "initializer_range": 0.5}
    config = hf.DistilBertConfig(vocab_size=len(WORDS), id2label={0: "sad", 1: "glad"}, **sizes)
    network = hf.DistilBertForSequenceClassification(config).eval()
    return hf.pipeline("text-classification", network, tokenizer=tokenizer)


def test_a_text_pipeline_works_as_it_is(classifier):
    def glad(texts):
        return [{x["label"]: x["score"] for x in classifier(t, top_k=None)}["glad"] for t in texts]

    (e,) = ns.TextExplainer(classifier)("not a fine film!")
    (plain,) = ns.TextExplainer(glad)("not a fine film!")
    (wrapped,) = ns.TextExplainer(lambda texts: classifier(texts, top_k=None))("not a fine film!")
    assert e.output_names == ["sad", "glad"]
    assert np.abs(plain.values).max() > 1e-3
    np.testing.assert_allclose(e.values[..., 1], plain.values, atol=1e-5)
    np.testing.assert_allclose(wrapped[..., "glad"].values, plain.values, atol=1e-5)
    (top,) = ns.TextExplainer(classifier)("a film", outputs="top")
    assert top.chosen_names == [classifier("a film")[0]["label"]]


def test_a_tokenizer_splits(classifier):
    for tokenizer in (classifier.tokenizer, classifier.tokenizer.backend_tokenizer):
        (e,) = ns.TextExplainer(classifier, split=tokenizer)("fine films!")
        assert e.feature_names == ["fine", "film", "s", "!"]


def test_an_image_pipeline_takes_any_form_and_keeps_classes_of_one_name_apart():
    torch.manual_seed(0)
    labels = dict(enumerate(["crane", "cat", "crane", "dog", "owl", "fox", "hen"]))
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], id2label=labels)
    network = hf.ResNetForImageClassification(config).eval()
    processor = getattr(hf, "ConvNextImageProcessorPil", None) or hf.ConvNextImageProcessor
    processor = processor(do_resize=False)
    pipeline = hf.pipeline("image-classification", network, image_processor=processor)
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    forms = [image, image / 255, torch.tensor(image).permute(2, 0, 1)]
    first, *others = ns.ImageExplainer(pipeline, baseline=0, segments=2)(forms)
    expected = network(**processor(image, return_tensors="pt")).logits.softmax(1).detach()
    np.testing.assert_allclose(first.predictions, expected, atol=1e-6)
    assert first.output_names[:3] == ["crane", "cat", "crane (2)"]
    assert config.id2label == labels
    for e in others:
        np.testing.assert_allclose(e.values, first.values, atol=1e-6)


def bare_tokenizer(**options):
    """One that adds no special token, as GPT-2's does not."""
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **options)


def pipeline_of(kind, tokenizer, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = kind(
        vocab_size=len(WORDS), initializer_range=0.5, pad_token_id=tokenizer.pad_token_id, **sizes
    )
    network = hf.AutoModelForSequenceClassification.from_config(config).eval()
    return hf.pipeline("text-classification", network, tokenizer=tokenizer, **options)


@pytest.mark.parametrize(
    ("kind", "tokens", "options", "stand_in"),
    [
        (hf.GPT2Config, {"pad_token": "[PAD]", "padding_side": "left"}, {}, "[UNK]"),
        (hf.GPT2Config, {"eos_token": "[CLS]"}, {}, "[CLS]"),
        (hf.FNetConfig, {"pad_token": "[PAD]"}, {"batch_size": 4}, "[UNK]"),
    ],
)
def test_a_text_gets_the_scores_that_it_gets_alone(kind, tokens, options, stand_in):
    pipeline = pipeline_of(kind, bare_tokenizer(**tokens), **options)
    words = ["a", "fine", "film", "!"]

    def alone(kept):
        scores = pipeline(" ".join(words[j] for j in sorted(kept)) or stand_in, top_k=None)
        return {each["label"]: each["score"] for each in scores}["LABEL_1"]

    e, _ = ns.TextExplainer(pipeline)([" ".join(words), "not " * 5], outputs="LABEL_1")
    assert np.abs(e.values).max() > 1e-2
    np.testing.assert_allclose(e.values[0], reference.shapley_of_game(alone, 4), atol=1e-5)
    np.testing.assert_allclose(e.base_values, alone([]), atol=1e-6)


def test_every_token_plays_although_the_tokenizer_truncates_and_pads():
    wrapper = bare_tokenizer(model_max_length=3)
    backend = wrapper.backend_tokenizer
    backend.enable_truncation(3)
    backend.enable_padding(length=9)

    def players(tokenizer):
        explainer = ns.TextExplainer(lambda texts: list(map(len, texts)), split=tokenizer)
        return explainer("not a fine film !")[0].feature_names

    assert players(backend) == ["not", "a", "fine", "film", "!"]
    assert backend.truncation["max_length"] == 3
    assert players(wrapper) == ["not", "a", "fine", "film", "!"]
