import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

from tests.tutorials import Tutorial, lively


def fresh(net, x):
    functional.reset_net(net)
    return net(x)


def single_step():
    net = nn.Sequential(
        layer.Flatten(),
        layer.Linear(36, 10, bias=False),
        neuron.LIFNode(tau=2.0, surrogate_function=surrogate.ATan()),
    )

    def run(x):
        functional.reset_net(net)
        return torch.stack([net(x) for _ in range(20)], 1)

    return Tutorial(lively(net, 5), (1, 6, 6), "s", run, rate=None, chip="loihi1")


class Repeated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            layer.Conv2d(1, 4, 3, padding=1, bias=False),
            layer.BatchNorm2d(4),
            neuron.IFNode(),
            layer.MaxPool2d(2, 2),
            layer.Flatten(),
            layer.Linear(64, 10, bias=False),
            neuron.IFNode(),
        )
        functional.set_step_mode(self, "m")

    def forward(self, x):
        return self.layers(x.unsqueeze(0).repeat(8, 1, 1, 1, 1)).mean(0)


def repeated_image():
    net = lively(Repeated(), 2)
    mean = {"summary": lambda output: output.mean(1), "rate": None, "chip": "loihi1"}
    return Tutorial(net, (1, 8, 8), "s", lambda x: fresh(net, x), steps=8, **mean)


def voting():
    net = nn.Sequential(
        layer.Conv2d(2, 4, 3, padding=1, bias=False),
        layer.BatchNorm2d(4),
        neuron.ParametricLIFNode(init_tau=3.0),
        layer.MaxPool2d(2, 2),
        layer.Flatten(),
        layer.Dropout(0.5),
        layer.Linear(64, 20),
        neuron.LIFNode(v_reset=None, decay_input=False),
        layer.VotingLayer(5),
    )
    functional.set_step_mode(lively(net, 3), "m")
    return Tutorial(net, (2, 8, 8), "ts", lambda x: fresh(net, x).transpose(0, 1))


def stage(inputs, outputs, stride=1, size=3):
    conv = layer.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, layer.BatchNorm2d(outputs))


class ResNet(nn.Module):
    """One block adds before its last neurons, and one adds their spikes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(stage(3, 4), neuron.IFNode(), layer.MaxPool2d(3, 2, 1))
        self.block1 = nn.Sequential(stage(4, 8, 2), neuron.IFNode(), stage(8, 8))
        self.shortcut, self.after = stage(4, 8, 2, size=1), neuron.IFNode()
        self.block2 = nn.Sequential(stage(8, 8), neuron.IFNode(), stage(8, 8), neuron.IFNode())
        self.pool, self.fc = layer.AdaptiveAvgPool2d((1, 1)), layer.Linear(8, 5)
        functional.set_step_mode(self, "m")

    def forward(self, x):
        x = self.stem(x)
        out = self.block1(x)
        out += self.shortcut(x)
        x = self.after(out)
        return self.fc(torch.flatten(self.pool(x + self.block2(x)), 2))


def residual():
    net = lively(ResNet(), 1.5)
    return Tutorial(net, (3, 12, 12), "ts", lambda x: fresh(net, x).transpose(0, 1), steps=12)


def recurrent():
    net = nn.Sequential(
        layer.Linear(12, 16),
        layer.LinearRecurrentContainer(neuron.IFNode(), 16, 16),
        layer.Linear(16, 4),
        neuron.IFNode(v_reset=-0.2),
    )
    functional.set_step_mode(lively(net, 2), "m")
    return Tutorial(net, (12,), "ts", lambda x: fresh(net, x).transpose(0, 1), steps=30)
