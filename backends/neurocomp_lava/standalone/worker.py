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
        done = self.proc_params["first_row"] + self.time_step
        trace[done - 1] = rows
        progress[self.proc_params["number"]] = done


class LearningRecorder:
    """Fills each file that the parent has laid out: with every step, or with a sample's last."""

    proc_params: Any
    time_step: int

    @cached_property
    def files(self) -> list[tuple[str, Any]]:
        paths = FOLDER.glob(f"learning{self.proc_params['number']}-*.npy")
        return [(path.stem.split("-")[1], np.load(path, "r+")) for path in paths]

    def record(self, read: Callable[[str], Any]) -> None:
        sample, lag, length = self.proc_params["place"]
        step = self.time_step - 1 - lag
        for name, rows in self.files if 0 <= step < length else ():
            if rows.ndim == 3:
                rows[sample, step] = read(name)
            elif step == length - 1:
                rows[sample] = read(name)


def recording_config() -> Any:
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.dense.models import PyLearningDenseModelBitApproximate
    from lava.proc.dense.process import LearningDense
    from lava.proc.lif import models, process
    from processes.derived import Derived, DerivedModel
    from processes.plastic import Plastic, PlasticModel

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

    class RecordingLearning(LearningRecorder, PyLearningDenseModelBitApproximate):
        def lrn_guard(self) -> bool:
            return True

        def run_lrn(self) -> None:
            if super().lrn_guard():
                super().run_lrn()
            self.record(lambda name: getattr(self, name).T.ravel())

    class RecordingPlastic(LearningRecorder, PlasticModel):
        def run_spk(self) -> None:
            super().run_spk()
            self.record(lambda name: self.learner.state.get(name, 0))

    replaced = {
        LearningDense: RecordingLearning,
        Plastic: RecordingPlastic,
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
    from network import networks, read_description

    # isort: split
    from lava.magma.core.model.py.model import PyLoihiProcessModel
    from lava.magma.runtime import runtime

    runtime.target_fn = reporting(runtime.target_fn)
    PyLoihiProcessModel._spike = reporting(PyLoihiProcessModel._spike)
    description = read_description(FOLDER)
    feeds = dict(np.load(FOLDER / "feeds.npz"))
    PyLoihiProcessModel._lrn = reporting(PyLoihiProcessModel._lrn)
    lengths, config = np.load(FOLDER / "lengths.npy").tolist(), recording_config()
    for network in networks(description, feeds, description["samples"], description["steps"]):
        for number, (made, part) in enumerate(zip(network.processes, network.parts, strict=True)):
            made.proc_params["number"] = number
            made.proc_params["first_row"] = network.first * network.period
            made.proc_params["place"] = network.first, part.get("lag"), lengths[network.first]
        network.run(config, lambda number, sample: None, lambda number: None)


if __name__ == "__main__":
    reporting(main)()
