"""Runs a model's calls side by side, awaits those of an async model, and serves async callers.

The drivers are plain loops. An async caller runs one in a thread of its own, which sends the
model's coroutines back to the caller's event loop. `asyncio` and `concurrent.futures` are slow to
import, so they are imported where they are used.
"""

import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

Owner = TypeVar("Owner", bound=Callable[..., Any])
Options = ParamSpec("Options")
Result = TypeVar("Result")

# A waiting thread wakes this often, to hear Ctrl-C or a cancellation.
_POLL_SECONDS = 0.05


class AsyncModelError(Exception):
    """The model returned an awaitable under `no_waiting`."""


class _CancelledError(Exception):
    """Ends work whose result nobody waits for any more."""


@dataclass(frozen=True)
class _Caller:
    """Whoever waits for the work in hand.

    Attributes:
        loop: where an async model runs; None for the package's own loop.
        stops: once any of these is set, the work is to end.
    """

    loop: "AbstractEventLoop | None" = None
    stops: tuple[threading.Event, ...] = field(default=())
    waits: bool = True


_caller = contextvars.ContextVar("nearshap_caller", default=_Caller())  # noqa: B039 (it is frozen)


def check_cancelled() -> None:
    if any(stop.is_set() for stop in _caller.get().stops):
        raise _CancelledError


@contextmanager
def no_waiting() -> Iterator[None]:
    """Within this, an async model raises `AsyncModelError` and is not run."""
    caller = _caller.get()
    token = _caller.set(_Caller(caller.loop, caller.stops, waits=False))
    try:
        yield
    finally:
        _caller.reset(token)


def resolved(returned: object) -> object:
    """What a model returned; for an async model, once this thread has waited for it."""
    return _awaited(returned) if isinstance(returned, Awaitable) else returned


def _awaited(outputs: Awaitable[Result]) -> Result:
    caller = _caller.get()
    if not caller.waits:
        getattr(outputs, "close", lambda: None)()
        raise AsyncModelError
    import asyncio

    async def wait() -> Result:
        return await outputs

    coroutine = outputs if asyncio.iscoroutine(outputs) else wait()
    future = asyncio.run_coroutine_threadsafe(coroutine, caller.loop or _own_loop(os.getpid()))
    try:
        _wait_for_any([future])
        result: Result = future.result()
    except RuntimeError as error:
        if caller.loop is None:
            error.add_note(
                "A plain call runs an async model on another event loop than yours. If its client "
                "belongs to your loop, use `await explainer.explain_async(X)`."
            )
        raise
    finally:
        future.cancel()
    return result


@cache
def _own_loop(process: int) -> "AbstractEventLoop":
    """One lasting loop for each process, since a model's client may keep connections on it."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="nearshap-loop", daemon=True).start()
    return loop


def _wait_for_any(futures: Iterable["Future[Any]"]) -> set["Future[Any]"]:
    from concurrent.futures import FIRST_COMPLETED, wait

    while not (done := wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done):
        check_cancelled()
    return done


def side_by_side(calls: Iterable[Callable[[], None]], concurrency: int) -> None:
    """Runs the calls in threads, `concurrency` at a time. `calls` is read only one ahead.

    An error in one starts no more, and is raised once those in flight have ended. Ctrl-C does not
    wait for them.
    """
    from concurrent.futures import ThreadPoolExecutor

    stop, caller = threading.Event(), _caller.get()
    context = contextvars.copy_context()
    context.run(_caller.set, _Caller(caller.loop, (*caller.stops, stop), caller.waits))
    threads = ThreadPoolExecutor(concurrency, "nearshap-model")
    running: set[Future[None]] = set()

    def wait_until(most: int) -> None:
        while len(running) > most:
            for future in _wait_for_any(running):
                running.remove(future)
                future.result()

    try:
        for call in calls:
            wait_until(concurrency - 1)
            running.add(threads.submit(context.copy().run, call))
        wait_until(0)
    except BaseException as error:
        stop.set()
        threads.shutdown(wait=isinstance(error, Exception))
        raise
    threads.shutdown()


async def in_thread(work: Callable[[], Result]) -> Result:
    """Awaits blocking work that calls a model. If cancelled, the work ends at its next batch."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop, stop, context = asyncio.get_running_loop(), threading.Event(), contextvars.copy_context()
    context.run(_caller.set, _Caller(loop, (stop,)))
    # The loop's own threads are few, and the model may need them.
    thread = ThreadPoolExecutor(1, "nearshap-call")
    try:
        return await loop.run_in_executor(thread, context.run, work)
    finally:
        stop.set()
        thread.shutdown(wait=False)


def awaiting(
    call: Callable[Concatenate[Owner, Options], Result],
) -> Callable[Concatenate[Owner, Options], Coroutine[Any, Any, Result]]:
    """The `explain_async` method for a class whose `__call__` is `call`."""

    async def explain_async(
        self: Owner, /, *rows: Options.args, **options: Options.kwargs
    ) -> Result:
        """As a call, with its options, but without blocking the event loop.

        The work is done in another thread. An `async def` model runs on the caller's loop. If the
        task is cancelled, so are the model's coroutines, and no further batch is sent.
        """
        result: Result = await in_thread(partial(self, *rows, **options))
        return result

    explain_async.__signature__ = inspect.signature(call)  # type: ignore[attr-defined]
    return explain_async
