"""Keeps the PyTorch modules that a model runs in evaluation mode, and leaves them as found.

A function may reach a module in any way, so nothing is searched for. While it is being called, a
global forward hook sees each module just before it runs. A context variable tells the hook whose
call that is, so modules that other threads are running meanwhile are left alone.
"""

import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast
from weakref import WeakSet

from nearshap._data.tensors import is_tensor
from nearshap._support.versions import older_than
from nearshap._support.warnings import NoisyModelWarning, warn

if TYPE_CHECKING:
    from torch.nn import Module

# Parts of the class names of the layers that act differently in training mode.
_TRAINING_LAYERS = ("Dropout", "BatchNorm", "RReLU")


class _Process:
    """For each module that was taken out of training mode, the calls that still need it so."""

    lock = threading.RLock()
    calls: ClassVar[Counter["Module"]] = Counter()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_Process, "lock", threading.RLock()))


class _Shared:
    """A setting of the whole process. The first thread in makes it, and the last out undoes it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._users, self._undo = setting, 0, ExitStack()

    def __enter__(self) -> None:
        with _Process.lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with _Process.lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


class Hold:
    """The modules that one call keeps in evaluation mode. The last hold to end restores each.

    Attributes:
        seen: every module that was added, with its parts.
    """

    def __init__(self) -> None:
        self.seen: set[Module] = set()
        self._switched: set[Module] = set()

    def __enter__(self) -> "Hold":
        return self

    def add(self, modules: Iterable["Module"]) -> set[str]:
        """Returns the kinds of layer whose outputs this changes."""
        parts = {part for module in modules for part in module.modules()}
        with _Process.lock:
            training = {part for part in parts if _is_training(part) or part in _Process.calls}
            _Process.calls.update(training - self._switched)
            self._switched |= training
            self.seen |= parts
            for part in training:
                part.training = False
        names = {getattr(part, "original_name", type(part).__name__) for part in training}
        return {name for name in names if any(layer in name for layer in _TRAINING_LAYERS)}

    def __exit__(self, *_: object) -> None:
        with _Process.lock:
            _Process.calls.subtract(self._switched)
            for part in self._switched:
                if _Process.calls[part] == 0:
                    part.training = True
                    del _Process.calls[part]


def _is_training(module: "Module") -> bool:
    return getattr(module, "training", False)  # a frozen TorchScript module has no mode


def is_compiled(module: "Module") -> bool:
    """Whether `torch.compile` was applied to this very module."""
    return "_orig_mod" in module._modules or module._compiled_call_impl is not None


@dataclass
class _Call:
    """What one call of a model has shown so far.

    Attributes:
        layers: as from `Hold.add`.
        largest_bytes: the size of the largest tensor on the CPU that any module was given.
    """

    hold: Hold
    layers: set[str]
    largest_bytes: int = 0


_call: ContextVar[_Call | None] = ContextVar("nearshap_call", default=None)


def _before_forward(module: "Module", inputs: tuple[Any, ...]) -> None:
    if sys.modules["torch"].compiler.is_compiling() or (call := _call.get()) is None:
        return
    if module not in call.hold.seen or _is_training(module):
        call.layers |= call.hold.add([module])
    if inputs and is_tensor(first := inputs[0]) and first.is_cpu:
        call.largest_bytes = max(call.largest_bytes, first.numel() * first.element_size())


def _register_hook() -> AbstractContextManager[object]:
    from torch.nn.modules.module import register_module_forward_pre_hook

    return register_module_forward_pre_hook(_before_forward)


@contextmanager
def _stop_compiler() -> Iterator[None]:
    import torch

    # Nothing is compiled before the compiler's import, which takes seconds.
    if "torch._dynamo" not in sys.modules or older_than("torch", "2.6"):
        yield
        return
    # `catch_warnings` would also undo what other threads do to the filters meanwhile.
    warnings.filterwarnings("ignore", ".*torch.compile.* global hooks")
    ignored = warnings.filters[0]
    try:
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        with suppress(ValueError):
            cast(list[object], warnings.filters).remove(ignored)


_hooked = _Shared(_register_hook)
# Within this, compiled code runs as it was written, with PyTorch 2.6 or later.
uncompiled = _Shared(_stop_compiler)


class Watch:
    """Holds the modules of one model in evaluation mode during each call, and warns of it once.

    Compiled code calls no hooks. So the first call runs uncompiled, and later ones begin by
    holding the modules that it showed.

    Attributes:
        largest_bytes: as in `_Call`, for the last one.
    """

    largest_bytes = 0

    def __init__(self, given: "Module | None", *, warns: bool = True) -> None:
        self._given = [] if given is None else [given]
        self._ran: WeakSet[Module] | None = None
        self._compiled, self._warns = False, warns
        if self._given:
            with Hold() as hold:
                layers = hold.add(self._given)
            self._warn(layers)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_ran": None, "_compiled": False}

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Needs PyTorch to have been imported."""
        ran, layers = self._ran, set[str]()
        with Hold() as hold, ExitStack() as settings:
            layers |= hold.add(self._given)
            if ran is None:
                settings.enter_context(uncompiled)
            elif "torch._dynamo" in sys.modules:
                hold.add(ran)
            if not self._compiled:  # a compiled module warns of any global hook
                settings.enter_context(_hooked)
            settings.callback(_call.reset, _call.set(call := _Call(hold, layers)))
            yield
        self.largest_bytes = call.largest_bytes
        if ran is None:
            inner = {part for module in hold.seen for part in module.children()}
            self._ran = WeakSet(hold.seen - inner)
            self._compiled = any(map(is_compiled, hold.seen))
        self._warn(layers)

    def _warn(self, layers: set[str]) -> None:
        if layers and self._warns:
            self._warns = False
            warn(
                f"the model has {' and '.join(sorted(layers))} in training mode, where it does not "
                "repeat itself. nearshap explains it in evaluation mode and then restores the "
                "mode; call its .eval() first to get the same predictions, and no warning",
                NoisyModelWarning,
            )
