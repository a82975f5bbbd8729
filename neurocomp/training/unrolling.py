"""One batch on its way through a network, a window of steps at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from neurocomp.base.arrays import GENEROUS_HALF, Array
from neurocomp.ir.network import Network
from neurocomp.runtime.host import CARRY_BITS, Sources, sample_keys
from neurocomp.runtime.inputs import Batch
from neurocomp.training.devices import has_machine_code
from neurocomp.training.layers import Layer, Path, while_running
from neurocomp.training.scan import Member, Scanned, can_fuse, delayed, fused_scan
from neurocomp.training.stepping import stepped_scan
from neurocomp.training.surrogates import straight_through


def loops_of(network: Network) -> list[list[int]]:
    """Populations that feed one another, or single ones; each after those that feed it."""
    graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in network.projections)
    graph.add_nodes_from(range(len(network.populations)))
    loops, order = nx.condensation(graph), network.update_order()
    return [
        sorted(loops.nodes[loop]["members"], key=order.index) for loop in nx.topological_sort(loops)
    ]


class Activity(NamedTuple):
    """By population, as (samples, steps, elements). Currents are among the `spikes`, and the host's
    spikes may be bytes.

    `traces` are those of read-outs, in the chip's units.
    """

    spikes: dict[int, Tensor]
    traces: dict[int, Tensor]
    left_range: Tensor


class Unrolling:
    """Sums have the type and device of `like`. Unless `exact`, currents and states stay real."""

    def __init__(
        self,
        network: Network,
        loops: Sequence[Sequence[int]],
        batch: Batch,
        like: Tensor,
        exact: bool,
    ) -> None:
        self.network, self.loops, self.batch, self.like, self.exact = (
            network,
            loops,
            batch,
            like,
            exact,
        )
        self.samples = range(batch.first_sample, batch.first_sample + batch.samples)
        self.sources = Sources(network, self.samples, batch.seed)
        self.states: dict[int, Tensor] = {}
        self.past: dict[int, Tensor] = {}
        self.host_past: dict[int, Array] = {}
        self.carried: dict[tuple[int, int], Tensor] = {}

    def advance(self, layers: Mapping[int, Layer], steps: range) -> Activity:
        """Gradients do not reach back into earlier windows."""
        self.memory = dict.fromkeys(range(len(self.network.populations)), 0)
        self.readers = dict(self.memory)
        for path in (path for layer in layers.values() for path in layer.paths):
            self.readers[path.source] += 1
            self.memory[path.source] = max(self.memory[path.source], path.delay)
        hosts = self.sources.window(
            self.batch.window(self.network, steps.start, steps.stop), len(steps)
        )
        self.sent = {at: self._from_host(at, given) for at, given in hosts.items()}
        self.flags, traces = list[Tensor](), {}
        # What happens in the padding does not count, even if it overflows.
        self.running: Tensor | None = None
        if self.batch.lengths.min() < self.batch.steps:
            running = self.batch.running[:, steps.start : steps.stop, None]
            self.running = self.like.new_tensor(running, dtype=torch.bool)
        for loop in (loop for loop in self.loops if loop[0] in layers):
            members = [self._member(at, layers[at], loop, len(steps)) for at in loop]
            fused = self.exact and has_machine_code(self.like) and can_fuse(members)
            found, left = (
                fused_scan(members, steps, None if self.running is None else self.batch.lengths)
                if fused
                else stepped_scan(members, steps, self.exact, self.running)
            )
            self.flags.append(left)
            for at, own in zip(loop, found, strict=True):
                self.states[at] = own.state
                if layers[at].recipe.step.spike is None:
                    traces[at] = own.traces[:, :, 0]
                else:
                    self.sent[at] = own.spikes
            self.flags += [
                self._order_may_matter(layers[at], own)
                for at, own in zip(loop, found, strict=True)
                if layers[at].sizes
            ]
        self.past = {
            at: sent.detach()[:, len(steps) :] for at, sent in self.sent.items() if at in layers
        }
        spikes = {at: delayed(sent, 0, len(steps)) for at, sent in self.sent.items()}
        return Activity(spikes, traces, torch.stack(self.flags).any())

    def _is_current(self, at: int) -> bool:
        return self.network.populations[at].role == "current"

    def _past(self, at: int) -> Tensor:
        if at in self.past:
            return self.past[at]
        shape = self.batch.samples, self.memory[at], self.network.populations[at].size
        return self.like.new_zeros(shape)

    def _from_host(self, at: int, given: Array) -> Tensor:
        """After its past. Spikes cross to a device in their own, narrow type.

        Bytes stay bytes, unless several paths might each widen a copy of their own.
        """
        if at not in self.host_past:
            self.host_past[at] = np.zeros((len(given), self.memory[at], given.shape[2]), np.uint8)
        kind = float if self._is_current(at) else None
        joined = np.ascontiguousarray(np.concatenate([self.host_past[at], given], 1, dtype=kind))
        self.host_past[at] = joined[:, given.shape[1] :]
        sent = torch.from_numpy(joined).to(self.like.device)
        stays = self._is_current(at) or (sent.dtype == torch.uint8 and self.readers[at] == 1)
        return sent if stays else sent.to(self.like)

    def _arriving(self, path: Path, steps: int) -> Tensor:
        sent = self.sent[path.source]
        # Cutting steps off copies images, and the gradient of spikes. Few sums are quicker to copy.
        narrows = sent.requires_grad and path.values.shape[1] < sent.shape[2]
        if path.kernel or (narrows and 8 * self.memory[path.source] <= steps):
            return delayed(path.carry(sent), path.delay, steps)
        return path.carry(delayed(sent, path.delay, steps))

    def _member(self, at: int, layer: Layer, loop: Sequence[int], steps: int) -> Member:
        step, size, ports = layer.recipe.step, self.network.populations[at].size, []
        for port in range(len(step.ports)):
            paths = [path for path in layer.paths if path.port == port and path.source not in loop]
            parts = [
                self._arriving(path, steps) for path in paths if not self._is_current(path.source)
            ]
            if currents := [
                self._arriving(path, steps) for path in paths if self._is_current(path.source)
            ]:
                parts.append(self._injected((at, port), currents).to(self.like.dtype))
            ports.append(
                sum(parts[1:], parts[0])
                if parts
                else self.like.new_zeros(self.batch.samples, steps, size)
            )
        sums = ports[0].unsqueeze(2) if len(ports) == 1 else torch.stack(ports, 2)
        inner = [
            path._replace(source=loop.index(path.source))
            for path in layer.paths
            if path.source in loop
        ]
        shown = [next(iter(layer.neurons.views.values())).state] if step.spike is None else []
        traced = [step.states.index(name) for name in (*shown, *layer.neurons.in_order)]
        keys = sample_keys(self.batch.seed, self.samples, at) if step.streams else None
        return Member(layer, inner, sums, self._past(at), self.states.get(at), traced, keys)

    def _injected(self, port: tuple[int, int], currents: Sequence[Tensor]) -> Tensor:
        """As the host's `Injector` gives them: whole, with what is left over carried on."""
        total = sum(currents[1:], currents[0])
        if not self.exact:
            return total
        fine = torch.stack(
            [(own.detach() * 2**CARRY_BITS + GENEROUS_HALF).floor_().long() for own in currents]
        ).sum(0)
        rest = (fine & 2**CARRY_BITS - 1).cumsum(1) + self.carried.get(port, 2 ** (CARRY_BITS - 1))
        self.carried[port] = rest[:, -1:] & 2**CARRY_BITS - 1
        carries = rest >> CARRY_BITS
        whole = (fine >> CARRY_BITS) + carries.diff(dim=1, prepend=torch.zeros_like(carries[:, :1]))
        self.flags.append(
            while_running(total.detach().abs(), self.running).max()
            >= (2**23 if self.like.dtype == torch.float32 else 2**31)
        )
        return straight_through(total, whole.double())

    @torch.no_grad()
    def _order_may_matter(self, layer: Layer, found: Scanned) -> Tensor:
        """Sums stand for a chip that saturates after each source only while it never would."""
        states = found.traces[:, :, -len(layer.neurons.in_order) :].abs().amax(dim=2)
        reach, steps = while_running(states, self.running).amax(dim=1), states.shape[1]
        for path in layer.sizes:
            arriving = path.carry(delayed(self.sent[path.source], path.delay, steps))
            reach = reach + while_running(arriving, self.running).amax(dim=1)
        return reach.max() >= 2**15
