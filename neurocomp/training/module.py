"""A graph as a `torch.nn.Module` whose forward pass is the chip's, bit for bit."""

from __future__ import annotations

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from neurocomp.base.arrays import whole_number
from neurocomp.base.errors import InputError, RangeError, choices
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.input_ranges import counts_past_cap
from neurocomp.fidelity.rehearsal import rehearsed
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.frontend.graph import Graph, mark_as_trained, to_network
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.runtime.inputs import Batch, Inputs, read_batch
from neurocomp.targets import target_of
from neurocomp.targets.quantising import Quantised, quantise
from neurocomp.training.adapting import adapted, put_delays, put_weights
from neurocomp.training.devices import has_machine_code
from neurocomp.training.energy import Prices
from neurocomp.training.layers import while_running
from neurocomp.training.scales import Scales, Setting
from neurocomp.training.settling import settled
from neurocomp.training.states import StateLayout
from neurocomp.training.surrogates import Surrogate, straight_through
from neurocomp.training.synapses import Synapses
from neurocomp.training.trainable import (
    fixed_populations,
    knobs_of,
    learnable_delays,
    require_trainable,
    with_dormant_synapses,
)
from neurocomp.training.unrolling import Activity, Unrolling, loops_of

_TRAINABLE = ("weights", "biases", "time_constants", "thresholds", "delays")
_WIDENINGS = 8


class _Call(NamedTuple):
    batch: Batch
    activity: Activity
    integers: Mapping[int, Tensor]
    running: Tensor | None


def _without_autocast(like: Tensor) -> AbstractContextManager[object]:
    """Sums of 16 bits would not be the chip's, nor what the machine code takes them for."""
    kind = like.device.type
    active = torch.amp.autocast_mode.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if active else nullcontext()


class SpikingModule(nn.Module):
    """A graph as a PyTorch module, for a training loop of your own.

    Each call quantises the present parameters exactly as `nc.compile` would, and runs that. With
    `rescale_every`, only every so many calls that take a gradient do so; the others round to the
    same scales, which is much quicker.

    `mode="float"` runs them unrounded instead. It takes inputs as `run` does, and returns
    `Result.output`; `spikes(name)` and `energy()` are about the last call. It never trains
    through an overflow: it widens its ranges instead, and `to_graph` keeps them.
    """

    def __init__(
        self,
        graph: Graph,
        chip: ChipLike = DEFAULT_CHIP,
        *,
        surrogate: Surrogate | str = "arctan",
        train: Collection[str] = ("weights", "biases"),
        mode: Literal["chip", "float"] = "chip",
        weight_bits: int | None = None,
        keep_zeros: bool = True,
        longest_delay: float | None = None,
        rescale_every: int = 1,
    ) -> None:
        super().__init__()
        self.chip, self.mode = load_chip(chip), mode
        self.rescale_every = whole_number(rescale_every, "rescale_every", 1)
        require_trainable(to_network(graph), graph)
        self.graph = adapted(graph, self.chip) if mode == "chip" else copy.deepcopy(graph)
        self.network = network = with_dormant_synapses(self.graph, keep_zeros).on(self.chip.name)
        self.surrogate = surrogate if isinstance(surrogate, Surrogate) else Surrogate(surrogate)
        if weight_bits is not None:
            self.graph.graph["weight_bits"] = whole_number(
                weight_bits, "weight_bits", 2, MAX_WEIGHT_BITS
            )
        train = train if isinstance(train, Collection) and not isinstance(train, str) else [train]
        for name in set(train) - set(_TRAINABLE):
            raise InputError(f"train holds {name!r}; {choices(name, _TRAINABLE)}")
        delays = learnable_delays(network, self.chip, train, longest_delay)
        self.synapse_list = [
            Synapses(p, keep_zeros, longest, network.populations[p.target].model.conducts)
            for p, longest in zip(network.projections, delays, strict=True)
        ]
        self.neuron_map = knobs_of(network, self.chip, train)
        self.synapses = nn.ModuleList(self.synapse_list)
        self.neurons = nn.ModuleList(self.neuron_map.values())
        self.fixed = fixed_populations(network, self.chip if mode == "chip" else None)
        for at in self.fixed & self.neuron_map.keys():
            self.neuron_map[at].requires_grad_(False)
        for own in self.synapse_list:
            own.weight.requires_grad_(
                "weights" in train and own.projection.target not in self.fixed
            )
            own.delay.requires_grad_(own.learns_delays)
        if not any(own.requires_grad and own.numel() for own in self.parameters()) and train:
            raise InputError(f"the graph has no {' or '.join(train).replace('_', ' ')} to train")
        self.ranges = [population.ranges for population in network.populations]
        self._given = [parameter.detach().clone() for parameter in self.parameters()], self.ranges
        self._loops, self._prices = loops_of(network), cast(Prices | None, None)
        self._layout = StateLayout(network, self.synapse_list, self.neuron_map)
        self._last: _Call | None = None
        self._scales: Scales | None = None
        self._unchecked: list[tuple[Batch, Tensor]] = []
        self._calls = 0

    def __getstate__(self) -> dict[str, object]:
        """A copy makes its own scales, which hold tensors of a graph of gradients."""
        return vars(self) | {"_last": None, "_scales": None, "_unchecked": []}

    def get_extra_state(self) -> Tensor:
        """For `state_dict`: the ranges, and what tells a module that the state does not fit."""
        return self._layout.packed(self.ranges)

    def set_extra_state(self, state: Tensor) -> None:
        """For `load_state_dict`: takes over the ranges."""
        if not torch.equal(state.cpu().double(), self.get_extra_state()):
            self.ranges = self._layout.ranges(state)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *given: Any) -> None:
        self._layout.require_fitting(state, prefix)
        super()._load_from_state_dict(state, prefix, *given)
        self._scales, self._unchecked = None, []

    def to_graph(self) -> Graph:
        """The graph with the present parameters. It compiles to the integers that this runs.

        In `mode="chip"` its weights lie on or near the rounded ones, which are what was trained.
        """
        graph, network = copy.deepcopy(self.graph), self._present_network()
        if trained := self.mode == "chip" and bool(network.trained_for or not self._is_as_given):
            network = settled(network, self._quantised)
        for name, node in network.nodes.places.items():
            if node.population in self.neuron_map:
                graph.nodes[name].update(
                    (own := self.neuron_map[node.population]).attributes(own.positions())
                )
            if ranges := self.ranges[node.population]:
                graph.nodes[name]["trained_ranges"] = ranges.to_attribute()
        put_weights(graph, network)
        put_delays(graph, self.synapse_list, network.dt)
        if not self._is_as_given:
            graph.graph.pop("conversion", None)  # Its error was that before training.
        if trained:
            mark_as_trained(graph, self.chip.name)
        return graph

    def forward(
        self,
        inputs: Inputs | None = None,
        steps: int | None = None,
        *,
        time_major: bool = False,
        lengths: ArrayLike | None = None,
        seed: int = 0,
    ) -> Tensor:
        """Runs the inputs as the chip would, and gives the output with a gradient."""
        batch = read_batch(self.network, inputs, steps, time_major, lengths, seed)
        return self._shaped(next(self.windows(batch, batch.steps)))

    def calibrate(self, batch: Batch, widen: float | None = None) -> None:
        """Takes its ranges from a float run; with `widen`, only adds that many times its input."""
        observed = calibrate(self._present_network(), batch)
        if widen:
            wider = (own.with_more_inflow(widen) for own in observed)
            observed = [new.join(old or new) for new, old in zip(wider, self.ranges, strict=True)]
        self.ranges = [Observed.from_attribute(own.to_attribute()) for own in observed]
        self._scales = None

    def rescale(self) -> None:
        """Makes the next call choose its scales anew."""
        self._scales, unchecked, self._unchecked = None, self._unchecked, []
        for batch in [batch for batch, left_range in unchecked if left_range][-1:]:
            self.calibrate(batch, widen=2)

    def windows(self, batch: Batch, length: int) -> Iterator[Tensor]:
        """The output, `(samples, steps, *shape)`, in windows that each have their own gradient.

        They end early if a later one overflows, as the earlier ones cannot be taken back.
        """
        for attempt in range(_WIDENINGS):
            begun = False
            try:
                for output in self._windows(batch, length):
                    begun = True
                    yield output
                return
            except RangeError:
                self.calibrate(batch, widen=2.0**attempt)
                if begun:
                    return
        raise RangeError("the network overflows the chip at any scale; lower the learning rate")

    def _scales_for_a_call(self) -> Scales:
        held, learning = self._scales, self.training and torch.is_grad_enabled()
        if self.mode not in ("chip", "float"):
            raise InputError(f"mode is {self.mode!r}; {choices(self.mode, ('chip', 'float'))}")
        parameters = list(self.parameters())
        self._require_no_hooks()
        if any(parameter.dtype != torch.float64 for parameter in parameters):
            raise InputError("the module's parameters must stay in float64, as the graph's are")
        in_time = learning and self.mode == "chip" and self._calls < self.rescale_every
        if held and in_time and held.can_go_on(parameters[0]):
            held.moved, self._calls = True, self._calls + 1
            return held
        self.rescale()
        network, target, exact = self._present_network(), target_of(self.chip), self.mode == "chip"
        if exact:
            quantised = self._quantised(network)
        else:
            chip, effort = target.unlimited(self.chip)
            quantised = quantise(network, chip, efforts=dict.fromkeys(self.neuron_map, effort))
        setting = Setting(
            quantised, target, self.surrogate, exact, next(self.parameters()).detach()
        )
        knobs = {at: own for at, own in self.neuron_map.items() if at not in self.fixed}
        scales = Scales(setting, knobs, self.synapse_list)
        self._scales, self._calls = scales if learning else None, 1
        return scales

    def _windows(self, batch: Batch, length: int) -> Iterator[Tensor]:
        self._last, scales, network = None, self._scales_for_a_call(), self.network
        if scales.exact and (problems := [*counts_past_cap(batch, network, self.chip)]):
            raise InputError(*problems)
        peaks = {
            network.nodes[name].population: float(array.max())
            for name, array in batch.arrays.items()
        }
        like = next(self.parameters()).new_zeros((), dtype=scales.narrowest_type(peaks))
        unrolling = Unrolling(network, self._loops, batch, like, scales.exact)
        for start in range(0, batch.steps, length):
            layers, integers = scales.layers(like.dtype)
            with _without_autocast(like):
                activity = unrolling.advance(layers, range(start, min(start + length, batch.steps)))
            self._last = _Call(batch, activity, integers, unrolling.running)
            output = self._output(scales)
            if has_machine_code(like) or not scales.moved:
                if activity.left_range:
                    raise RangeError("the batch left the range of the present scales")
            else:  # Asking would wait for the device. So it is asked later, and teaches nothing.
                self._unchecked.append((batch, activity.left_range))
                output = straight_through(output * ~activity.left_range, output)
            yield output

    def _output(self, scales: Scales) -> Tensor:
        nodes, parts = [self.network.nodes[name] for name in self.network.nodes.outputs], []
        for at in (node.population for node in nodes):
            if (trace := self._latest().activity.traces.get(at)) is None:
                parts.append(self._sent(at))
            else:
                view = next(iter(scales.quantised.circuit.on_chip[at].views.values()))
                parts.append(
                    self._while_running(
                        trace * trace.new_tensor(view.unit) + trace.new_tensor(view.origin)
                    )
                )
        return (
            torch.unflatten(parts[0], 2, nodes[0].shape)
            if len(parts) == 1
            else torch.cat(parts, dim=2)
        )

    def _while_running(self, values: Tensor) -> Tensor:
        return while_running(values, self._latest().running)

    def _sent(self, at: int) -> Tensor:
        unit = getattr(self.network.populations[at].model, "spike_unit", 1)
        sent = self._while_running(self._latest().activity.spikes[at]).double()
        return sent if unit == 1 else sent * unit

    def spikes(self, name: Hashable) -> Tensor:
        """A node's spikes in the latest run, with a gradient."""
        node = self.network.nodes[name]
        if node.population not in self._latest().activity.spikes:
            raise InputError(f"node {name!r} is a read-out, which sends no spikes")
        return self._shaped(torch.unflatten(self._sent(node.population), 2, node.shape))

    def energy(self) -> Tensor:
        """The estimated joules per sample that depend on spikes and synapses, with a gradient."""
        self._prices = self._prices or Prices.of(self.to_graph(), self.chip)
        call, counts = self._latest(), {}
        for at, sent in call.activity.spikes.items():
            if getattr(self.network.populations[at].model, "graded", False):  # One message each.
                size = sent.abs()
                sent = straight_through(
                    size / (size + size.detach().mean() + 1), (sent != 0).to(sent.dtype)
                )
            counts[at] = self._while_running(sent).sum(dim=1).double().mean(dim=0)
        return self._prices.energy(counts, self.synapse_list, call.integers)

    def _latest(self) -> _Call:
        if self._last is None:
            raise InputError("call the module on some inputs first")
        return self._last

    def _shaped(self, values: Tensor) -> Tensor:
        batch = self._latest().batch
        if not batch.batched:
            return values[0]
        return values.swapaxes(0, 1) if batch.time_major else values

    @property
    def _is_as_given(self) -> bool:
        values, ranges = self._given
        pairs = zip(self.parameters(), values, strict=True)
        unpruned = not any(synapses.dead_zone for synapses in self.synapse_list)
        same = self.ranges is ranges and unpruned
        return same and all(torch.equal(now, then.to(now.device)) for now, then in pairs)

    def _quantised(self, network: Network) -> Quantised:
        """Compiling rehearses only a graph that was not trained."""
        bits = self.graph.graph.get("weight_bits")
        quantised = quantise(network, self.chip, None, bits)
        if self._is_as_given:
            return rehearsed(quantised, self.chip, bits, DEFAULT_TOLERANCE)[0]
        return quantised

    def _require_no_hooks(self) -> None:
        """Its parts are never called, so a weight that a hook derives would go stale."""
        if any(own._forward_pre_hooks for own in (*self.synapse_list, *self.neuron_map.values())):
            raise InputError(
                "a part of the module has a hook, as torch.nn.utils.prune adds, that would never "
                "run; use torch.nn.utils.parametrize, or set the graph's weights to 0"
            )

    def _present_network(self) -> Network:
        self._require_no_hooks()
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise InputError(
                "a weight has become NaN or infinite; lower the learning rate, or check that the "
                "loss has a finite gradient"
            )
        populations = list(self.network.populations)
        for at, neurons in self.neuron_map.items():
            model = type(neurons.model)(
                vars(neurons.parameters_at(neurons.positions())), (neurons.size,), self.network.dt
            )
            populations[at] = replace(populations[at], model=model)
        populations = [
            replace(p, ranges=own) for p, own in zip(populations, self.ranges, strict=True)
        ]
        projections = tuple(synapses.current() for synapses in self.synapse_list)
        return replace(self.network, populations=tuple(populations), projections=projections)
