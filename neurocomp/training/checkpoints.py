"""A file from which `fit` goes on: a zip by `torch.save`, which holds no code."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from neurocomp.base.errors import FileError
from neurocomp.base.files import writing

_FORMAT = "neurocomp checkpoint 3"


@dataclass(frozen=True)
class Checkpoint:
    """`settings` say which training it belongs to."""

    path: Path
    settings: Mapping[str, str]

    def write(self, state: Mapping[str, Any]) -> None:
        with writing(self.path) as draft, draft.open("wb") as file:
            torch.save({"format": _FORMAT, "settings": dict(self.settings), "state": state}, file)

    def read(self) -> dict[str, Any]:
        advice = "give checkpoint= another path, or delete the file to start anew"
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch.load checks no sums.
                whole = archive.testzip() is None
            stored = torch.load(self.path, map_location="cpu", weights_only=True)
            whole &= stored["format"] == _FORMAT
        except Exception:  # A foreign file raises errors of many kinds in torch.
            whole = False
        if not whole:
            raise FileError(
                f"{self.path}: it is no checkpoint of this version of fit, or is damaged; {advice}"
            )
        if differing := [
            name for name, own in self.settings.items() if stored["settings"].get(name) != own
        ]:
            raise FileError(
                f"{self.path}: it is of a training that differs in {', '.join(differing)}; {advice}"
            )
        return dict(stored["state"])
