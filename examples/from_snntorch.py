"""From a model trained in snnTorch to an energy figure. Needs the extra `torch`, and snnTorch."""

import snntorch
import torch
from snntorch import utils

import neurocomp as nc
from neurocomp.demo import test_set


def count_spikes(model: torch.nn.Sequential, spikes: torch.Tensor) -> torch.Tensor:
    utils.reset(model)
    return torch.stack([model(step)[0] for step in spikes.unbind(1)]).sum(0)


def trained(spikes: torch.Tensor, labels: torch.Tensor) -> torch.nn.Sequential:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(64, 48),
        snntorch.Leaky(beta=0.9, init_hidden=True),
        torch.nn.Linear(48, 10),
        snntorch.Leaky(beta=0.9, init_hidden=True, output=True),
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(count_spikes(model, spikes), labels).backward()
        optimiser.step()
    return model


def main() -> None:
    digits, labels = test_set()
    model = trained(torch.tensor(digits[:260]).float(), torch.tensor(labels[:260]).long())
    spikes, labels = torch.tensor(digits[260:]).float(), labels[260:]

    graph = nc.from_torch(model, spikes[:, 0])  # what the model is called with
    result = nc.compile(graph, "loihi2", calibration=spikes).run(spikes)
    print(result.cost.energy_j)  # an estimate, in joules per inference

    theirs = count_spikes(model, spikes).argmax(1).numpy()
    assert (result.answers == theirs).mean() >= 0.95, "the chip answers as snnTorch does"
    print(f"snnTorch {(theirs == labels).mean():.0%}, chip {result.accuracy(labels):.0%}")
    print(result.cost)
    nc.plot.energy(result).figure.savefig("from_snntorch.png")


if __name__ == "__main__":
    main()
