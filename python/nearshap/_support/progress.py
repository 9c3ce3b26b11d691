"""A progress bar for work that somebody is watching, and a warning of work that will be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from nearshap._support.warnings import LongJobWarning, warn

# Work is judged once it has taken the first, and is long if it will take the second. Both chosen.
_DELAY_SECONDS, _LONG_SECONDS = 2.0, 60.0


_outer: ContextVar[tuple["Progress", int] | None] = ContextVar("nearshap_progress", default=None)


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts explained rows. `show=None` shows a bar after a while, in a terminal or notebook.

    With `advice`, it also warns once if the work will be long, wherever it runs.
    """

    def __init__(self, total: int, show: bool | None, advice: str = "") -> None:
        if show is not None and not isinstance(show, bool):
            raise TypeError(f"progress must be True, False or None; got {show!r}")
        self._outer = _outer.get()
        self._total = total
        self._show = show
        self._advice = advice if show is None else ""
        self._start = time.monotonic()
        self._due = self._start + (0.0 if show else _DELAY_SECONDS)
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @contextmanager
    def within(self, done: int) -> Iterator[None]:
        """Work that starts meanwhile shows on this bar, as the rows that follow those `done`."""
        token = _outer.set((self, done))
        try:
            yield
        finally:
            _outer.reset(token)

    def reach(self, done: float) -> None:
        """Report that `done` rows are finished; a part of a row counts."""
        if self._outer is not None:
            bar, before = self._outer
            bar.reach(before + done)
            return
        if self._advice and done > 0 and (now := time.monotonic()) >= self._due:
            self._warn_if_long((now - self._start) * (self._total - done) / done)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._show is not False and time.monotonic() >= self._due:
            self._show = self._show or _watched()
            if self._show:
                from tqdm.auto import tqdm

                layout = "{l_bar}{bar}| {n:.0f}/{total} rows [{elapsed}<{remaining}]"
                self._bar = tqdm(total=self._total, initial=done, bar_format=layout)

    def _warn_if_long(self, seconds: float) -> None:
        if seconds >= _LONG_SECONDS:
            advice, self._advice = self._advice, ""
            warn(f"this will take about {seconds / 60:,.0f} more minutes. {advice}", LongJobWarning)
