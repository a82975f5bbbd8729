"""A compiler and emulator for neuromorphic chips.

Names load on first use, which keeps `import neurocomp` and the command line quick.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from neurocomp.base.errors import (
    BackendError,
    FileError,
    FitError,
    GraphError,
    InputError,
    NeurocompError,
    NeurocompWarning,
    RangeError,
    VerificationError,
)
from neurocomp.base.version import __version__ as __version__

if TYPE_CHECKING:
    from neurocomp import analysis, coding, connect, data, models, plot, training
    from neurocomp.api.compiler import compile
    from neurocomp.api.exporting import export_lava, export_truenorth, export_xylo
    from neurocomp.api.program import Program
    from neurocomp.api.result import Result
    from neurocomp.api.session import Session
    from neurocomp.api.simulation import simulate
    from neurocomp.chips import load_chip
    from neurocomp.formats import load, save
    from neurocomp.formats.nir.reader import from_nir
    from neurocomp.formats.truenorth import from_truenorth
    from neurocomp.formats.xylo import from_xylo
    from neurocomp.frontend.conv import Conv2d
    from neurocomp.ir.rule import Rule
    from neurocomp.ir.stdp import STDP
    from neurocomp.pytorch import count_macs, from_torch
    from neurocomp.studies.comparison import compare
    from neurocomp.studies.cost_fitting import Measurement, fit_costs
    from neurocomp.studies.neurobench import neurobench
    from neurocomp.studies.sweeping import sweep
    from neurocomp_lava import from_lava

__all__ = [
    "STDP",
    "BackendError",
    "Conv2d",
    "FileError",
    "FitError",
    "GraphError",
    "InputError",
    "Measurement",
    "NeurocompError",
    "NeurocompWarning",
    "Program",
    "RangeError",
    "Result",
    "Rule",
    "Session",
    "VerificationError",
    "analysis",
    "coding",
    "compare",
    "compile",
    "connect",
    "count_macs",
    "data",
    "export_lava",
    "export_truenorth",
    "export_xylo",
    "fit_costs",
    "from_lava",
    "from_nir",
    "from_torch",
    "from_truenorth",
    "from_xylo",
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
    "Measurement": "neurocomp.studies.cost_fitting",
    "Program": "neurocomp.api.program",
    "Result": "neurocomp.api.result",
    "Rule": "neurocomp.ir.rule",
    "STDP": "neurocomp.ir.stdp",
    "Session": "neurocomp.api.session",
    "compare": "neurocomp.studies.comparison",
    "compile": "neurocomp.api.compiler",
    "count_macs": "neurocomp.pytorch",
    "export_lava": "neurocomp.api.exporting",
    "export_truenorth": "neurocomp.api.exporting",
    "export_xylo": "neurocomp.api.exporting",
    "fit_costs": "neurocomp.studies.cost_fitting",
    "from_lava": "neurocomp_lava",
    "from_nir": "neurocomp.formats.nir.reader",
    "from_torch": "neurocomp.pytorch",
    "from_truenorth": "neurocomp.formats.truenorth",
    "from_xylo": "neurocomp.formats.xylo",
    "load": "neurocomp.formats",
    "load_chip": "neurocomp.chips",
    "neurobench": "neurocomp.studies.neurobench",
    "save": "neurocomp.formats",
    "simulate": "neurocomp.api.simulation",
    "sweep": "neurocomp.studies.sweeping",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"neurocomp.{name}")
    raise AttributeError(f"module 'neurocomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
