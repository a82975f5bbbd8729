"""From a model trained in snnTorch, through NIR, to an energy figure. Needs the extra `peers`."""

import nir
import snntorch
import torch
from snntorch.export_nir import export_to_nir

import neurocomp as nc
from neurocomp.demo import test_set


def leaky(size: int, **options: bool) -> snntorch.Leaky:
    return snntorch.Leaky(
        torch.full((size,), 0.9),
        torch.ones(size),
        init_hidden=True,
        reset_mechanism="zero",
        **options,
    )


def count_spikes(model: torch.nn.Sequential, spikes: torch.Tensor) -> torch.Tensor:
    for layer in model[1::2]:
        layer.reset_mem()
    return torch.stack([model(step)[0] for step in spikes.unbind(1)]).sum(0)


def main() -> None:
    spikes, labels = test_set()
    inputs, wanted = torch.tensor(spikes).float(), torch.tensor(labels).long()
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(64, 48), leaky(48), torch.nn.Linear(48, 10), leaky(10, output=True)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            count_spikes(model, inputs[:260]), wanted[:260]
        ).backward()
        optimiser.step()
    theirs = count_spikes(model, inputs[260:]).argmax(1).numpy()
    for layer in model[1::2]:
        layer.reset_mem()
    nir.write("digits.nir", export_to_nir(model, inputs[0, 0]))

    graph = nc.load("digits.nir", exporter="snntorch", reset="value")
    result = nc.compile(graph, "loihi1", calibration=spikes[:32]).run(spikes[260:])
    assert (result.answers == theirs).mean() >= 0.95, "the chip answers as snnTorch does"
    print(
        f"snnTorch {(theirs == labels[260:]).mean():.0%}, chip "
        f"{result.accuracy(labels[260:]):.0%}\n{result.cost}"
    )
    nc.plot.energy(result).figure.savefig("from_snntorch.png")


if __name__ == "__main__":
    main()
