"""How a fast explainer says that a model is not for it."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnsupportedModelError(ValueError):
    """The model has no route inside the core. `Explainer` then takes the black box.

    Args:
        cause: what is in the way.

    Attributes:
        across_rows: whether the model was found to look across the rows of its batch.
    """

    across_rows = False

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class MisreadModelError(UnsupportedModelError):
    """A model of a kind that nearshap reads disagrees with its reading. That is our fault."""


@contextmanager
def advising_front_door() -> Iterator[None]:
    """Has a refusal say that `Explainer` takes the model all the same."""
    try:
        yield
    except UnsupportedModelError as refusal:
        refusal.args = (f"{refusal.cause}; use nearshap.Explainer(model, background)",)
        raise


def changed_model() -> ValueError:
    return ValueError(
        "the model has changed since this explainer was made: it no longer gives what it gave for "
        "the background. If it was refitted, or a step was replaced, make a new explainer"
    )


@contextmanager
def asking_model(what: str) -> Iterator[None]:
    """Notes on an error of the user's model that it is the model's, and `what` it was asked."""
    try:
        yield
    except Exception as error:
        error.add_note(f"The model raised this when nearshap asked it {what}.")
        raise


def gives_only_labels(model: object) -> bool:
    """Whether it is a classifier with neither probabilities nor scores, such as a hard vote."""
    classes = getattr(model, "classes_", None)  # CatBoost's is None until it is fitted
    return usual_method(model) == "predict" and classes is not None and len(classes) > 0


def usual_method(model: object) -> str | None:
    """A classifier's probability or else its score, a detector's score, or else `predict`."""
    methods = ("predict_proba", "decision_function", "predict", "score_samples")
    return next((name for name in methods if hasattr(model, name)), None)


class NoRuleError(NotImplementedError):
    """DeepSHAP cannot pass back through some operator of a module."""
