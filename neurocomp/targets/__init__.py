"""Families of chips. Each owns its arithmetic: its steps, its weights, and what a core holds."""

from neurocomp.ir.neurons import Neurons, View
from neurocomp.ir.projection import WeightFormat
from neurocomp.ir.step import StepBuilder
from neurocomp.models import register
from neurocomp.targets.akida.target import Akida
from neurocomp.targets.loihi.integer_atrlif import LoihiAtrlif
from neurocomp.targets.loihi.integer_lif import LoihiAlif, LoihiLif, LoihiTernary
from neurocomp.targets.loihi.integer_resonator import LoihiRf
from neurocomp.targets.loihi.integer_sigma_delta import LoihiSigmaDelta
from neurocomp.targets.loihi.target import Loihi
from neurocomp.targets.loihi.weights import LoihiIntegers
from neurocomp.targets.registry import TARGETS, register_target, target_of
from neurocomp.targets.target import CoreLayout, Lowered, Relay, Request, RowFormat, Target
from neurocomp.targets.truenorth.neuron import TrueNorthAxon, TrueNorthNeuron
from neurocomp.targets.truenorth.target import TrueNorth
from neurocomp.targets.xylo.neuron import XyloLif
from neurocomp.targets.xylo.target import Xylo

for _target in (Loihi(), Xylo(), TrueNorth(), Akida()):
    register_target(_target)
INTEGER_MODELS = (
    *(LoihiLif, LoihiAlif, LoihiSigmaDelta, LoihiRf, LoihiAtrlif, LoihiTernary),
    *(XyloLif, TrueNorthNeuron, TrueNorthAxon),
)
for _model in INTEGER_MODELS:
    register(_model)

__all__ = [
    "INTEGER_MODELS",
    "TARGETS",
    "CoreLayout",
    "LoihiIntegers",
    "Lowered",
    "Neurons",
    "Relay",
    "Request",
    "RowFormat",
    "StepBuilder",
    "Target",
    "View",
    "WeightFormat",
    "register_target",
    "target_of",
]
