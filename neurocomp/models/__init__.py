"""Neuron models. Each is defined once; `Equations` is the base for a model of your own."""

from neurocomp.models.base import Model
from neurocomp.models.conductance_lif import ConductanceLif
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import as_spike, maximum, minimum, table, where
from neurocomp.models.hodgkin_huxley import HodgkinHuxley
from neurocomp.models.izhikevich import Izhikevich
from neurocomp.models.lif import AdaptiveLif, If, Integrator, Li, Lif
from neurocomp.models.loihi import LoihiAlif, LoihiLif
from neurocomp.models.loihi_sigma_delta import LoihiSigmaDelta
from neurocomp.models.parameters import Option, Parameter
from neurocomp.models.registry import MODELS, register
from neurocomp.models.sigma_delta import SigmaDelta
from neurocomp.models.sources import Input, Poisson

for _model in (
    *(Input, Poisson, Lif, If, Li, Integrator, AdaptiveLif),
    *(LoihiLif, LoihiAlif, LoihiSigmaDelta),
    *(Izhikevich, HodgkinHuxley, ConductanceLif, SigmaDelta),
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
