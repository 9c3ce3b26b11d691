"""Rewrites the steps round max pooling into quicker ones that give the same multipliers."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from nearshap._core import deep as core
from nearshap._explainers.deep.linear import Convolution, Scaled
from nearshap._explainers.deep.nonlinear import MaxPool, Relu
from nearshap._explainers.deep.program import LEAD, Saved, Step, Variable, leading_to

# With more weights PyTorch's dense kernel is as quick, and from about 20,000 quicker. Tuned on
# single layers of 1 to 256 channels, with kernels of 3 × 3 to 7 × 7.
_MOST_WEIGHTS = 10_000


class PooledConvolution(Step):
    """A convolution, any constant scalings such as a batch norm, and max pooling, in the core."""

    def __init__(self, convolution: Convolution, scalings: list[Step], pool: MaxPool) -> None:
        super().__init__(convolution.operator, convolution.args, {}, pool.output)
        self._steps, self._scalings = [convolution, *scalings, pool], scalings

    @staticmethod
    def takes(convolution: Convolution, pool: MaxPool) -> bool:
        source, weight, _, _, _, dilation, transposed, _, groups = convolution.args
        return (
            (len(source.shape), source.shape[0], {*dilation}, groups) == (4, 1, {1}, 1)
            and not transposed
            and "2d" in pool.operator.__name__
            and weight.is_cpu
            and weight.dtype == pool.output.dtype == torch.float32
            and weight.numel() <= _MOST_WEIGHTS
        )

    @cached_property
    def _core(self) -> core.PooledConvolution:
        source, weight, _, stride, padding, *_ = self.args
        factors = torch.ones(*[1] * LEAD, *self._steps[0].output.shape, dtype=torch.float32)
        for step in self._scalings:
            (factors,) = step.backward(factors, (), ())  # type: ignore[assignment]
        # One stride or padding may stand for both axes.
        height, width = (
            (source.shape[axis - 2], weight.shape[axis - 2], stride[-axis], padding[-axis])
            for axis in (0, 1)
        )
        kernels, scales = (_channels_last(each).flatten(1).numpy() for each in (weight, factors))
        return core.PooledConvolution(height, width, kernels, scales, self.output.shape[-2])

    def forward(self, inputs: list[Tensor], dtype: torch.dtype) -> tuple[Tensor, Saved]:
        (x,) = inputs
        for step in self._steps:
            x, saved = step.forward([x], dtype)
        return x, saved

    def backward(self, m: Tensor, x: Saved, r: Saved) -> Sequence[Tensor]:
        rows, references = ([t.flatten(0, LEAD).numpy() for t in each] for each in (x, r))
        lead = (len(rows[0]), len(references[0]), m.shape[2])
        flat = _channels_last(m).expand(*lead, -1, -1, -1, -1).flatten(LEAD).flatten(0, LEAD - 1)
        back = self._core.backward(rows, references, flat.numpy(), torch.get_num_threads())
        _, channels, *extent = self.inputs[0].shape
        return [torch.from_numpy(back).view(*lead, 1, *extent, channels).movedim(-1, -3)]


def _channels_last(images: Tensor) -> Tensor:
    return images.detach().movedim(-3, -1)


def fused(steps: list[Step], output: Variable, dtype: torch.dtype) -> list[Step]:
    """The same work. Steps that `output` then has no need of are left for the program to drop."""
    steps = leading_to({output}, steps)
    uses = Counter([output, *(variable for step in steps for variable in step.inputs)])
    makers = {step.output: step for step in steps}

    def before(step: Step) -> Step | None:
        """The step whose output only this one takes, as its only input and in its own dtype."""
        alone = len(step.inputs) == 1 and uses[step.inputs[0]] == 1
        return makers.get(step.inputs[0]) if alone and step.inputs[0].dtype == dtype else None

    def joined(pool: MaxPool) -> Step:
        scalings: list[Step] = []
        step = before(pool)
        while isinstance(step, Scaled) and step.inputs[0].shape == step.output.shape:
            scalings, step = [step, *scalings], before(step)
        if isinstance(step, Convolution) and PooledConvolution.takes(step, pool):
            return PooledConvolution(step, scalings, pool)
        return pool

    def rewritten(step: Step) -> list[Step]:
        if not isinstance(step, MaxPool):
            return [step]
        if not isinstance(relu := before(step), Relu):
            return [joined(step)]
        # In either order, the two rules give the pooled ReLU's change over that of the winning
        # input. After the pooling, the ReLU has fewer numbers to work on.
        pooled = Variable(step.output.shape, step.output.dtype)
        pool = MaxPool(step.operator, [*relu.inputs, *step.args[1:]], step.kwargs, pooled)
        return [joined(pool), Relu(relu.operator, [pooled], {}, step.output)]

    return [each for step in steps for each in rewritten(step)]
