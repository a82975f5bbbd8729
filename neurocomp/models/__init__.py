"""Neuron models. Each is defined once; `Equations` is the base for a model of your own."""

from neurocomp.ir.model import Model
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.conductance_lif import ConductanceLif
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import as_spike, maximum, minimum, table, where
from neurocomp.models.hodgkin_huxley import HodgkinHuxley
from neurocomp.models.izhikevich import Izhikevich
from neurocomp.models.largest import Largest
from neurocomp.models.lif import AdaptiveLif, If, Integrator, Li, Lif
from neurocomp.models.registry import MODELS, register
from neurocomp.models.resonator import Resonator
from neurocomp.models.sigma_delta import SigmaDelta
from neurocomp.models.sources import Input, Poisson
from neurocomp.models.threshold_lif import ThresholdLif

for _model in (
    *(Input, Poisson, Lif, If, Li, Integrator, AdaptiveLif),
    *(Izhikevich, HodgkinHuxley, ConductanceLif, SigmaDelta, ThresholdLif, Largest, Resonator),
):
    register(_model)

__all__ = [
    "MODELS",
    "Equations",
    "Model",
    "Option",
    "Parameter",
    "State",
    "as_spike",
    "maximum",
    "minimum",
    "register",
    "table",
    "where",
]
