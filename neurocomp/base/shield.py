"""Keeps Ctrl-C out of the middle of a change of state.

Python runs signal handlers on the main thread only, between any two bytecodes. So that thread
hands each change to a worker, and only waits. It holds no lock meanwhile, and each thing that it
does here is one call into C: an exception can end the wait, but not the change.
"""

from __future__ import annotations

import _thread
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

Value = TypeVar("Value")
_IDLE_S = 0.1


class _Worker:
    """Does jobs in order, on one thread that ends when it has been idle for a moment."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._serving = threading.Lock()
        self._thread: threading.Thread | None = None

    def do(self, work: Callable[[], Value]) -> Value:
        values: list[Value] = []
        errors: list[BaseException] = []
        done = threading.Lock()
        done.acquire()

        def job() -> None:
            try:
                values.append(work())
            except BaseException as error:
                errors.append(error)
            done.release()

        self._jobs.put(job)
        if not self._serving.locked():
            try:
                _thread.start_new_thread(self._start, ())  # `Thread.start` can be cut in half.
            except RuntimeError:  # Python is exiting, or there are no threads to be had.
                self._serve()
        done.acquire()
        if errors:
            raise errors.pop()
        return values.pop()

    def stop(self) -> None:
        """Finishes every job and ends the thread, so that a fork copies nothing half done."""
        if self._serving.locked() or not self._jobs.empty():
            thread = self.do(lambda: self._thread)
            self._jobs.put(None)
            if thread:
                thread.join(_IDLE_S)

    def _start(self) -> None:
        try:
            self._thread = threading.Thread(target=self._serve, name="neurocomp", daemon=False)
            self._thread.start()
        except RuntimeError:
            self._thread = None
            self._serve()

    def _serve(self) -> None:
        # A job may arrive just as the thread gives up, so it looks again once it has let go.
        while not self._jobs.empty() and self._serving.acquire(blocking=False):
            with suppress(Empty):
                while job := self._jobs.get(timeout=_IDLE_S):
                    job()
                    del job
            self._serving.release()


_WORKER = _Worker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_WORKER.stop, after_in_child=_WORKER.forget)


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def uninterrupted(work: Callable[[], Value]) -> Value:
    """Runs `work`, which goes on to its end if Ctrl-C ends the wait for it."""
    return _WORKER.do(work) if _is_main_thread() else work()


class Shield:
    """Guards one object's state: calls take turns, and each happens wholly or not at all."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._unseen = 0  # Jobs handed over whose end the main thread did not wait for.

    def do(self, work: Callable[[], Value]) -> Value:
        """Runs `work`, which may go on after an interrupt, but ends before any later call."""

        def in_turn() -> Value:
            with self._turn:
                return work()

        if not _is_main_thread():
            self.settle()
            return in_turn()
        self._unseen += 1
        value = _WORKER.do(in_turn)
        self._unseen -= 1
        return value

    def settle(self) -> None:
        """Waits for any work that an interrupt has left running."""
        if self._unseen:
            _WORKER.do(lambda: None)
