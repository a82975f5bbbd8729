"""A file from which `fit` goes on: a zip by `torch.save`, which holds no code."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from neurocomp.base.errors import FileError, InputError
from neurocomp.base.files import writing
from neurocomp.training.examples import Examples
from neurocomp.training.trainer import Trainer
from neurocomp.training.watched_loss import WatchedLoss

_FORMAT = "neurocomp checkpoint 4"
_ADVICE = "give checkpoint= another path, or delete the file to start anew"


class Checkpoint:
    """The settings, the data and the loss say which training it belongs to."""

    def __init__(
        self,
        path: Path,
        settings: Mapping[str, object],
        trainer: Trainer,
        examples: Examples,
        held_out: Examples | None,
    ) -> None:
        self.path, self.trainer, self.generators = path, trainer, examples.generators
        self.settings = {name: repr(own) for name, own in settings.items()}
        self.data = {"the data": examples} | ({"validation": held_out} if held_out else {})
        self.loss = None
        if own_loss := trainer.objective.own_loss:
            self.loss = trainer.objective.own_loss = WatchedLoss(own_loss)

    def write(self) -> None:
        content = {
            "format": _FORMAT,
            "settings": self.settings,
            "inputs": {name: own.input_sums() for name, own in self.data.items()},
            "loss": self.loss and self.loss.state(),
            "generators": [own.get_state() for own in self.generators],
            "state": self.trainer.state(),
        }
        with writing(self.path) as draft, draft.open("wb") as file:
            torch.save(content, file)

    def resume(self, epochs: int) -> None:
        """Without a file it does nothing."""
        if not self.path.exists():
            return
        stored = self._read()
        if differing := ", ".join(self._differences(stored)):
            raise FileError(
                f"{self.path}: it is of a training that differs in {differing}; {_ADVICE}"
            )
        self.trainer.resume(stored["state"])
        for own, reached in zip(self.generators, stored["generators"], strict=True):
            own.set_state(reached)
        if (done := self.trainer.epochs_done) > epochs:
            raise InputError(f"epochs is {epochs}, but {self.path} is already at epoch {done}")

    def _read(self) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch.load checks no sums.
                whole = archive.testzip() is None
            stored = torch.load(self.path, map_location="cpu", weights_only=True)
            whole &= stored["format"] == _FORMAT
        except Exception:  # A foreign file raises errors of many kinds in torch.
            whole = False
        if not whole:
            raise FileError(
                f"{self.path}: it is no checkpoint of this version of fit, or is damaged; {_ADVICE}"
            )
        return dict(stored)

    def _differences(self, stored: Mapping[str, Any]) -> list[str]:
        """The inputs and the loss come last, as comparing them runs the user's code."""
        names = [name for name, own in self.settings.items() if stored["settings"].get(name) != own]
        names = names or [
            name for name, own in self.data.items() if not own.has_inputs(stored["inputs"][name])
        ]
        if names or not self.loss:
            return names
        how = self.loss.resume(stored["loss"], self.trainer.objective.log_gain.device)
        return [f"loss ({how})"] if how else []
