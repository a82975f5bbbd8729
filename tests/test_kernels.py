"""Ctrl-C while machine code is made."""

import signal
import threading
from contextlib import contextmanager

import pytest

from neurocomp.base import jit, machine_code
from neurocomp.base.shield import uninterrupted

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="it signals a thread")


class CtrlC:
    """Work that lasts until an interrupt has ended the main thread's wait for it."""

    def __init__(self):
        self.finished, self._due, self._caught = [], False, threading.Semaphore(0)

    def work(self, result):
        def work(*_):
            self._due = True
            # Python sleeps through a signal that comes just as it begins to wait.
            while not self._caught.acquire(timeout=0.01):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            self.finished.append(True)
            return result

        return work

    def handle(self, *_):
        if self._due:
            self._due = False
            raise KeyboardInterrupt

    @contextmanager
    def expected(self):
        try:
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            self._caught.release()


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, (own := CtrlC()).handle)
    yield own
    uninterrupted(lambda: None)  # The work has then sent its last signal.
    signal.signal(signal.SIGINT, before)


def twice(x):
    return 2 * x


def test_it_ends_the_wait_and_leaves_llvm_to_finish(ctrl_c, monkeypatch):
    doubled = jit.kernel(abs)
    monkeypatch.setattr(jit, "_compile", ctrl_c.work(twice))
    monkeypatch.setattr(machine_code, "_compiled", ctrl_c.work((0, None)))
    for work in (lambda: machine_code.machine_code("; no code"), lambda: doubled(1)):
        with ctrl_c.expected():
            work()
    assert doubled(2) == 4
    assert ctrl_c.finished == [True, True]


def test_it_ends_numbas_work_between_two_passes(ctrl_c, monkeypatch, tmp_path):
    monkeypatch.setenv("NEUROCOMP_CACHE", str(tmp_path))
    doubled = jit.kernel(twice)
    with monkeypatch.context() as patch:
        patch.setattr(jit, "_announce", ctrl_c.work(None))
        with ctrl_c.expected():
            doubled(1)
    assert not uninterrupted(lambda: list(tmp_path.iterdir()))
    assert doubled(2) == 4
    assert list(tmp_path.iterdir())
