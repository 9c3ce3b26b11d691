"""Ways to explain one image by pixel. Each takes a network of one output, and some effort."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import shap
import torch
from captum.attr import KernelShap, ShapleyValueSampling
from torch import Tensor, nn

import nearshap as ns

Contestant: TypeAlias = Callable[[nn.Module, Tensor, Tensor, float], Any]

# nearshap's default for 784 features. An effort of 1 is about this many model rows.
BUDGET = 36_160


def by_nearshap(method: str, seed: int = 0) -> Contestant:
    def explain(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
        explainer = ns.Explainer(network, background, method=method)  # type: ignore[arg-type]
        return explainer(image, budget=int(effort * BUDGET), seed=seed, progress=False).values

    return explain


def deep_shap(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    del effort
    return ns.DeepExplainer(network, background)(image).values


def expected_gradients(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    explainer = shap.GradientExplainer(network, background, batch_size=256)
    return explainer.shap_values(image, nsamples=int(effort * BUDGET / 10), rseed=0)


def _flat(network: nn.Module, background: Tensor, image: Tensor) -> tuple[Any, Any, Any]:
    """For shap. Its large batches are cut up, which is faster."""

    @torch.no_grad()
    def predict(rows: Any) -> Any:
        images = torch.from_numpy(rows).float().reshape(-1, *image.shape[1:])
        return torch.cat([network(part) for part in torch.split(images, 1024)])[:, 0].numpy()

    np.random.seed(0)  # noqa: NPY002 (shap draws from the global generator)
    return predict, background.flatten(1).numpy(), image.flatten(1).numpy()


def shap_sampling(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    predict, references, row = _flat(network, background, image)
    explainer = shap.SamplingExplainer(predict, references)
    return explainer.shap_values(row, nsamples=int(effort * BUDGET / 2), silent=True)


def shap_permutation(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    predict, references, row = _flat(network, background, image)
    each = 2 * row.size + 1
    evaluations = each * max(1, round(effort * BUDGET / each / len(references)))
    masker = shap.maskers.Independent(references, len(references))
    explainer = shap.PermutationExplainer(predict, masker, seed=0)
    return explainer(row, max_evals=evaluations, silent=True).values


def shap_kernel(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    predict, references, row = _flat(network, background, image)
    samples = max(2 * row.size, int(effort * BUDGET / len(references)))
    explainer = shap.KernelExplainer(predict, references)
    return explainer.shap_values(row, nsamples=samples, l1_reg=False, silent=True)


def captum_sampling(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    """Every reference in one batch, which is its fastest use."""
    torch.manual_seed(0)
    samples = max(1, round(effort * BUDGET / background.numel()))
    values = ShapleyValueSampling(network).attribute(
        image.expand_as(background), background, 0, n_samples=samples, perturbations_per_eval=8
    )
    return values.mean(0).numpy()


def captum_kernel(network: nn.Module, background: Tensor, image: Tensor, effort: float) -> Any:
    """It takes one baseline at a time, and the pixels that equal it are made one feature."""
    torch.manual_seed(0)
    total = torch.zeros_like(image)
    for reference in background[:, None]:
        differs = (image != reference).flatten()
        mask = (differs.cumsum(0) * differs).reshape(image.shape)
        samples = max(2 * int(mask.max()), int(effort * BUDGET / len(background)))
        values = KernelShap(network).attribute(
            image, reference, 0, feature_mask=mask, n_samples=samples, perturbations_per_eval=512
        )
        total += values * (mask > 0)
    return (total / len(background)).numpy()


PEERS: dict[str, Contestant] = {
    "shap Sampling": shap_sampling,
    "shap Permutation": shap_permutation,
    "shap Kernel": shap_kernel,
    "Captum ShapleyValueSampling": captum_sampling,
    "Captum KernelShap": captum_kernel,
}
