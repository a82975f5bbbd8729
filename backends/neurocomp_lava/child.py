"""Runs Lava in a process group of its own, and always ends that group."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from neurocomp.base.errors import BackendError, Lines
from neurocomp_lava.installation import lava_python

_STALL_S = 180
_GRACE_S = 5


def run_child(script: Path, progress: Callable[[], int], timeout: float | None) -> None:
    """Ends it after `timeout` seconds, or once `progress()` has stood still for three minutes."""
    python, environment = lava_python()
    failure = script.with_name("failure.txt")
    child = subprocess.Popen(
        [python, str(script)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,
    )
    started = moved = time.monotonic()
    done, late = 0, None
    try:
        while not _drained(child, 0.1) and child.poll() is None and not failure.exists():
            now, reached = time.monotonic(), progress()
            moved, done = (now if reached != done else moved), reached
            if timeout is not None and now - started > timeout:
                late = f"Lava did not finish within timeout={timeout:g} s"
            elif now - moved > _STALL_S:
                late = f"Lava hung: it took no step in {_STALL_S} s"
            if late:
                raise BackendError(late)
    finally:
        output = _end(child)
    if failure.exists():
        trace = failure.read_text("utf-8").strip()
        if "No module named 'lava'" in trace:
            raise BackendError(
                f"{python} cannot import Lava; unset NEUROCOMP_LAVA_PYTHON and run: "
                "neurocomp setup-lava"
            )
        lines = trace[-2000:].splitlines()
        raise BackendError(Lines.of([f"Lava failed with {trace.splitlines()[-1]}", "", *lines]))
    if child.returncode:
        ended = f"Lava's process ended with status {child.returncode}"
        raise BackendError(Lines.of([ended, *output[-2000:].splitlines()]))


def _drained(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Whether the whole group has ended: only then does the pipe that they share close."""
    try:
        child.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _end(child: subprocess.Popen[bytes]) -> str:
    # Python's resource tracker outlives a SIGTERM, and frees the shared memory of the others.
    for stop in (signal.SIGTERM, signal.SIGKILL):
        if child.stdout and not child.stdout.closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, stop)
            _drained(child, _GRACE_S)
    return child.communicate()[0].decode(errors="replace")
