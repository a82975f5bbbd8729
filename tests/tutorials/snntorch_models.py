import snntorch as snn
import torch
from snntorch import utils
from torch import nn
from torch.nn import functional

from tests.tutorials import Tutorial, lively


class OwnLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(36, 30), snn.Leaky(beta=0.95)
        self.fc2, self.lif2 = nn.Linear(30, 10), snn.Leaky(beta=0.95)

    def forward(self, x):
        mem1, mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        spikes, voltages = [], []
        for _ in range(20):
            spk1, mem1 = self.lif1(self.fc1(x.flatten(1)), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            spikes.append(spk2)
            voltages.append(mem2)
        return torch.stack(spikes), torch.stack(voltages)


def held_image():
    net = lively(OwnLoop(), 2)
    return Tutorial(net, (1, 6, 6), "s", lambda x: net(x)[0].transpose(0, 1), rate=None)


def stepped(net, x, steps=None):
    utils.reset(net)
    return torch.stack([net(own)[0] for own in ([x] * steps if steps else x)], 1)


def pooled_currents():
    net = nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.MaxPool2d(2),
        snn.Leaky(beta=0.5, init_hidden=True),
        nn.Conv2d(4, 6, 3),
        nn.MaxPool2d(2),
        snn.Leaky(beta=0.5, init_hidden=True),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(24, 10),
        snn.Leaky(beta=0.5, init_hidden=True, output=True),
    )
    return Tutorial(lively(net, 2.5), (1, 14, 14), "s", lambda x: stepped(net, x, 20), rate=None)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(12, 24), nn.Linear(24, 5)
        self.lif1 = snn.RLeaky(torch.rand(24), linear_features=24, learn_beta=True)
        self.lif2 = snn.Synaptic(0.6, 0.8, threshold=1.5, learn_threshold=True)

    def forward(self, x):
        spk1, mem1 = self.lif1.init_rleaky()
        syn2, mem2 = self.lif2.init_synaptic()
        record = torch.zeros(len(x), x.shape[1], 5)
        for step in range(len(x)):
            spk1, mem1 = self.lif1(self.fc1(x[step]), spk1, mem1)
            record[step], syn2, mem2 = self.lif2(self.fc2(spk1), syn2, mem2)
        return record


def recurrent():
    net = lively(Recurrent(), 2)
    return Tutorial(net, (12,), "ts", lambda x: net(x).transpose(0, 1), steps=40)


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(2, 4, 3, padding="same"), nn.BatchNorm1d(4)
        self.lif = snn.Leaky(0.8, reset_mechanism="zero")
        self.fc, self.out = nn.Linear(20, 2), snn.Leaky(torch.rand(2), reset_mechanism="none")

    def forward(self, x):
        mem1, mem2, record = self.lif.init_leaky(), self.out.init_leaky(), []
        for step in range(x.shape[1]):
            spk, mem1 = self.lif(self.norm(self.conv(x[:, step])), mem1)
            _, mem2 = self.out(self.fc(functional.max_pool1d(spk, 2).flatten(1)), mem2)
            record.append(mem2)
        return torch.stack(record, 1)


def regression():
    net = lively(Regression(), 2)
    return Tutorial(net, (2, 10), "st", net)


def parallel():
    net = nn.Sequential(snn.LeakyParallel(12, 20, beta=0.7), snn.LeakyParallel(20, 4, beta=0.8))
    with torch.no_grad():
        for layer in net:
            layer.rnn.weight_ih_l0.mul_(3)
    return Tutorial(net, (12,), "ts", lambda x: net(x).transpose(0, 1))
