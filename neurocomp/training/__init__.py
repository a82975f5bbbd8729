"""Training through the chip's exact integers. Needs the extra `torch`."""

from neurocomp.base.errors import import_extra

import_extra("torch", "torch")

from neurocomp.training.conversion import from_ann  # noqa: E402
from neurocomp.training.fitting import fit  # noqa: E402
from neurocomp.training.module import SpikingModule  # noqa: E402
from neurocomp.training.surrogates import Surrogate  # noqa: E402

__all__ = ["SpikingModule", "Surrogate", "fit", "from_ann"]
