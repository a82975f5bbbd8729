"""Encoders from values to spikes, each with its decoder.

Values have the shape `(*shape)` or `(samples, *shape)`; spikes get a time axis after the samples,
as `run` takes them. Since only the caller knows which it is, `batched` says so.

    code = nc.coding.Population(12).then(nc.coding.Latency(steps=32))
    spikes = code.encode(values, batched=True)
    code.decode(spikes, batched=True)
"""

from neurocomp.coding.codes import Code, Delta, Latency, Phase, Poisson, Population, Rate
from neurocomp.coding.filterbank import Filterbank

__all__ = ["Code", "Delta", "Filterbank", "Latency", "Phase", "Poisson", "Population", "Rate"]
