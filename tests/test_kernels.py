"""Ctrl-C while machine code is made."""

import signal
import threading

import pytest

from neurocomp.base import jit, machine_code


def with_ctrl_c(result, finished):
    def work(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Event().wait(0.05)
        finished.append(True)
        return result

    return work


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="it sends a signal to a thread")
def test_it_ends_the_wait_and_leaves_llvm_to_finish(monkeypatch):
    finished, doubled = [], jit.kernel(abs)
    monkeypatch.setattr(jit, "_compile", with_ctrl_c(lambda x: 2 * x, finished))
    monkeypatch.setattr(machine_code, "_compiled", with_ctrl_c((0, None), finished))
    for work in (lambda: machine_code.machine_code("; no code"), lambda: doubled(1)):
        with pytest.raises(KeyboardInterrupt):
            work()
    assert doubled(2) == 4
    assert finished == [True, True]
