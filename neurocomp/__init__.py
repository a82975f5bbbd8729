"""A compiler and emulator for neuromorphic chips.

Names load on first use, which keeps `import neurocomp` and the command line quick.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from neurocomp.errors import (
    BackendError,
    FileError,
    FitError,
    GraphError,
    InputError,
    NeurocompError,
    NeurocompWarning,
    RangeError,
)

if TYPE_CHECKING:
    from neurocomp import analysis, coding, connect, data, models, plot, training
    from neurocomp.chips import load_chip
    from neurocomp.comparison import compare
    from neurocomp.compiler import compile
    from neurocomp.cost.neurobench import neurobench
    from neurocomp.formats import load, save
    from neurocomp.frontend.conv import Conv2d
    from neurocomp.program import Program
    from neurocomp.result import Result
    from neurocomp.simulation import simulate
    from neurocomp.sweeping import sweep
    from neurocomp_lava import export_lava, from_lava

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "Conv2d",
    "FileError",
    "FitError",
    "GraphError",
    "InputError",
    "NeurocompError",
    "NeurocompWarning",
    "Program",
    "RangeError",
    "Result",
    "analysis",
    "coding",
    "compare",
    "compile",
    "connect",
    "data",
    "export_lava",
    "from_lava",
    "load",
    "load_chip",
    "models",
    "neurobench",
    "plot",
    "save",
    "simulate",
    "sweep",
    "training",
]
_HOMES = {
    "Conv2d": "neurocomp.frontend.conv",
    "Program": "neurocomp.program",
    "Result": "neurocomp.result",
    "compare": "neurocomp.comparison",
    "compile": "neurocomp.compiler",
    "export_lava": "neurocomp_lava",
    "from_lava": "neurocomp_lava",
    "load": "neurocomp.formats",
    "load_chip": "neurocomp.chips",
    "neurobench": "neurocomp.cost.neurobench",
    "save": "neurocomp.formats",
    "simulate": "neurocomp.simulation",
    "sweep": "neurocomp.sweeping",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"neurocomp.{name}")
    raise AttributeError(f"module 'neurocomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
