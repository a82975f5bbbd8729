"""The backend's child: runs an export, writing every state and spike to memory-mapped files.

Lava hangs on most errors, so each is written to failure.txt at once, for the parent to act on.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
import signal
import threading
import time
import traceback
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent


def reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except BaseException:
            draft = FOLDER / f"failure-{os.getpid()}"
            draft.write_text(traceback.format_exc(), "utf-8")
            with contextlib.suppress(FileExistsError):  # The first failure is the cause.
                os.link(draft, FOLDER / "failure.txt")
            raise

    return call


def end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGTERM)


class Recorder:
    proc_params: Any
    time_step: int

    @cached_property
    def files(self) -> tuple[Any, Any]:
        trace = np.load(FOLDER / f"trace{self.proc_params['number']}.npy", "r+")
        return trace, np.load(FOLDER / "progress.npy", "r+")

    def record(self, *rows: Any) -> None:
        trace, progress = self.files
        trace[self.time_step - 1] = rows
        progress[self.proc_params["number"]] = self.time_step


def recording_config() -> Any:
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.lif import models, process
    from processes.derived import Derived, DerivedModel

    def recording(stock: Any) -> Any:
        class Recording(Recorder, stock):
            def reset_voltage(self, spike_vector: Any) -> None:
                super().reset_voltage(spike_vector)
                self.record(self.u, self.v, spike_vector)

        return Recording

    class RecordingDerived(Recorder, DerivedModel):
        def send(self, spikes: Any) -> None:
            self.record(*self.state, spikes)
            super().send(spikes)

    replaced = {
        process.LIF: recording(models.PyLifModelBitAcc),
        process.LIFReset: recording(models.PyLifResetModelBitAcc),
        Derived: RecordingDerived,
    }
    return Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=replaced)


def main() -> None:
    threading.Thread(target=end_with_parent, args=(os.getppid(),), daemon=True).start()
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    # Given torch, Lava convolves in float32, and every Process would hold a copy of it.
    (FOLDER / "torch.py").write_text("raise ModuleNotFoundError('torch is hidden from Lava')")
    importlib.invalidate_caches()
    from network import Network, read_description

    # isort: split
    from lava.magma.core.model.py.model import PyLoihiProcessModel
    from lava.magma.runtime import runtime

    runtime.target_fn = reporting(runtime.target_fn)
    PyLoihiProcessModel._spike = reporting(PyLoihiProcessModel._spike)
    description = read_description(FOLDER)
    feeds = dict(np.load(FOLDER / "feeds.npz"))
    network = Network(description, feeds, description["samples"], description["steps"])
    for number, made in enumerate(network.processes):
        made.proc_params["number"] = number
    network.run(recording_config(), lambda number, sample: None, lambda number: None)


if __name__ == "__main__":
    reporting(main)()
