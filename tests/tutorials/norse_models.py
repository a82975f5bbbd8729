import norse.torch as norse
import torch
from norse.torch.module.leaky_integrator import LILinearCell
from torch import nn
from torch.nn import functional

from tests.tutorials import Tutorial, lively


def sequential_cells():
    net = norse.SequentialState(
        nn.Conv2d(1, 4, 3),
        norse.LIFCell(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Linear(36, 10),
        norse.LICell(),
    )

    def run(x):
        state, outputs = None, []
        for _ in range(20):
            output, state = net(x, state)
            outputs.append(output)
        return torch.stack(outputs, 1)

    return Tutorial(lively(net, 2), (1, 8, 8), "s", run, rate=None, chip="loihi1")


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = norse.ConstantCurrentLIFEncoder(30)
        self.hidden = norse.LIFRecurrentCell(36, 20, norse.LIFParameters(v_th=torch.tensor(0.5)))
        self.out = LILinearCell(20, 10)

    def forward(self, image):
        spikes, hidden, out, voltages = self.encoder(4 * image), None, None, []
        for z in spikes:
            z, hidden = self.hidden(z.view(-1, 36), hidden)
            v, out = self.out(functional.relu(z), out)
            voltages.append(v)
        return functional.log_softmax(torch.max(torch.stack(voltages), 0)[0], dim=1)


def encoded_image():
    net = Classifier()

    def decoded(output):
        return functional.log_softmax(torch.tensor(output).amax(1), dim=1).numpy()

    return Tutorial(net, (1, 6, 6), "s", net, steps=30, rate=None, summary=decoded)


def lsnn():
    net = norse.SequentialState(
        norse.LSNNRecurrent(12, 20, norse.LSNNParameters(tau_adapt_inv=torch.tensor(20.0))),
        nn.Linear(20, 6),
        norse.LSNN(norse.LSNNParameters(v_th=torch.tensor(0.3), beta=torch.tensor(0.2))),
    )
    return Tutorial(lively(net, 4), (12,), "ts", lambda x: net(x)[0].transpose(0, 1), steps=60)


def lifted():
    net = norse.SequentialState(
        norse.Lift(nn.Conv2d(2, 4, 3)),
        norse.LIF(),
        norse.Lift(nn.AvgPool2d(2)),
        nn.Flatten(2),
        nn.Linear(36, 8),
        norse.Lift(norse.LIFBoxCell(norse.LIFBoxParameters(v_th=torch.tensor(0.1)))),
    )
    return Tutorial(lively(net, 3), (2, 8, 8), "ts", lambda x: net(x)[0][0].transpose(0, 1))
