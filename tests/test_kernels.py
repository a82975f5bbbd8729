"""Ctrl-C while machine code is made."""

import signal
import threading

import pytest

from neurocomp.base import jit, machine_code
from neurocomp.base.shield import uninterrupted

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="it signals a thread")


@pytest.fixture(autouse=True)
def heeding_ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def twice(x):
    return 2 * x


def with_ctrl_c(result, finished):
    def work(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Event().wait(0.05)
        finished.append(True)
        return result

    return work


def test_it_ends_the_wait_and_leaves_llvm_to_finish(monkeypatch):
    finished, doubled = [], jit.kernel(abs)
    monkeypatch.setattr(jit, "_compile", with_ctrl_c(twice, finished))
    monkeypatch.setattr(machine_code, "_compiled", with_ctrl_c((0, None), finished))
    for work in (lambda: machine_code.machine_code("; no code"), lambda: doubled(1)):
        with pytest.raises(KeyboardInterrupt):
            work()
    assert doubled(2) == 4
    assert finished == [True, True]


def test_it_ends_numbas_work_between_two_passes(monkeypatch, tmp_path):
    monkeypatch.setenv("NEUROCOMP_CACHE", str(tmp_path))
    doubled = jit.kernel(twice)
    with monkeypatch.context() as patch:
        patch.setattr(jit, "_announce", with_ctrl_c(None, []))
        with pytest.raises(KeyboardInterrupt):
            doubled(1)
    assert not uninterrupted(lambda: list(tmp_path.iterdir()))
    assert doubled(2) == 4
    assert list(tmp_path.iterdir())
