"""Reads PyTorch modules by watching them run. Needs the extra `torch`."""

from neurocomp.base.errors import import_extra

import_extra("torch", "torch")

from neurocomp.pytorch.counting import count_macs  # noqa: E402
from neurocomp.pytorch.importer import from_torch  # noqa: E402

__all__ = ["count_macs", "from_torch"]
