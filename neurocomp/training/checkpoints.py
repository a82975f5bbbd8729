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

_FORMAT = "neurocomp checkpoint 5"
_ADVICE = "give checkpoint= another path, or delete the file to start anew"
_USERS_OWN = {"the data", "validation"}


class Checkpoint:
    """The settings and the loss say which training it belongs to."""

    def __init__(
        self,
        path: Path,
        settings: Mapping[str, object],
        trainer: Trainer,
        examples: Examples,
        held_out: Examples | None,
    ) -> None:
        self.path, self.trainer = path, trainer
        self.data = {"the data": examples} | ({"validation": held_out} if held_out else {})
        self.generators = [each for own in self.data.values() for each in own.generators]
        self.settings = {name: repr(own) for name, own in settings.items()}
        self.settings["the loaders' generators"] = repr(len(self.generators))
        self.loss = None
        if own_loss := trainer.objective.own_loss:
            self.loss = trainer.objective.own_loss = WatchedLoss(own_loss)

    def write(self) -> None:
        content = {
            "format": _FORMAT,
            "settings": self.settings,
            "loss": self.loss and self.loss.state(),
            "generators": [own.get_state() for own in self.generators],
            "state": self.trainer.state(),
        }
        with writing(self.path) as draft, draft.open("wb") as file:
            torch.save(content, file)

    def resume(self, epochs: int, trusted: bool) -> None:
        """Without a file it does nothing. If `trusted`, the data and the loss may differ."""
        if not self.path.exists():
            return
        stored = self._read()
        differing = [
            name for name, own in self.settings.items() if stored["settings"].get(name) != own
        ]
        if set(differing) - _USERS_OWN:
            raise self._refusal(differing, _ADVICE)
        for name, own in self.data.items():
            if not (trusted or differing or own.is_repeatable()):
                differing.append(
                    f"{name} (it draws from a generator of its own, which is not restored)"
                )
        if self.loss:
            device = self.trainer.objective.log_gain.device
            if not trusted and (how := self.loss.difference(stored["loss"], device)):
                differing.append(f"loss ({how})")
            self.loss.resume(stored["loss"], same=not trusted)
        if differing and not trusted:
            raise self._refusal(differing, f"pass trust_checkpoint=True to go on anyway, {_ADVICE}")
        self.trainer.resume(stored["state"])
        for generator, reached in zip(self.generators, stored["generators"], strict=True):
            generator.set_state(reached)
        if (done := self.trainer.epochs_done) > epochs:
            raise InputError(f"epochs is {epochs}, but {self.path} is already at epoch {done}")

    def _refusal(self, differing: list[str], advice: str) -> FileError:
        return FileError(
            f"{self.path}: it is of a training that differs in {', '.join(differing)}; {advice}"
        )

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
