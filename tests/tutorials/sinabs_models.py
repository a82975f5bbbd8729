import sinabs
import sinabs.layers as sl
import torch
from sinabs.activation import MembraneReset, SingleSpike
from sinabs.from_torch import from_model
from torch import nn

from tests.tutorials import Tutorial, lively


def fresh(net, x):
    sinabs.reset_states(net)
    return net(x)


def squeezed():
    net = nn.Sequential(
        sl.FlattenTime(),
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        sl.IAFSqueeze(num_timesteps=20, min_v_mem=-1.0),
        sl.SumPool2d(2),
        nn.Flatten(),
        nn.Linear(64, 10, bias=False),
        sl.IAFSqueeze(num_timesteps=20, min_v_mem=-1.0),
    )
    return Tutorial(lively(net, 2), (2, 8, 8), "st", lambda x: fresh(net, x).unflatten(0, (-1, 20)))


def converted():
    ann = nn.Sequential(
        nn.Conv2d(1, 4, 3, bias=False),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 10, bias=False),
    )
    net = from_model(lively(ann, 3), (1, 8, 8), num_timesteps=20, add_spiking_output=True)
    return Tutorial(net, (1, 8, 8), "merged", lambda x: fresh(net, x).unflatten(0, (-1, 20)))


def leaky_head():
    net = nn.Sequential(
        nn.Linear(12, 24),
        sl.LIF(4.0, tau_syn=3.0, spike_fn=SingleSpike, reset_fn=MembraneReset()),
        nn.Linear(24, 4),
        sl.ExpLeak(tau_mem=5.0),
    )
    return Tutorial(lively(net, 3), (12,), "st", lambda x: fresh(net, x), steps=40, chip="loihi1")


def recurrent():
    net = nn.Sequential(
        nn.Linear(12, 16),
        sl.LIFRecurrent(torch.rand(16) * 8 + 2, nn.Linear(16, 16), norm_input=False),
        nn.Linear(16, 4),
        sl.ALIF(tau_mem=5.0, tau_adapt=20.0, norm_input=False),
    )
    return Tutorial(lively(net, 1.3), (12,), "st", lambda x: fresh(net, x), steps=40)
