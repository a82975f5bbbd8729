"""Builds the graph from a trial."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurocomp.base.errors import GraphError, failing_at
from neurocomp.formats.folding.affine import Affine
from neurocomp.formats.folding.builder import Builder
from neurocomp.formats.folding.cells import Cells
from neurocomp.formats.folding.read_outs import read_out_of
from neurocomp.frontend.graph import Graph
from neurocomp.pytorch.gates import SpikingGates, require_spikes
from neurocomp.pytorch.heads import TIED_TO_LENGTH, Head, heads_of, outputs_among, settled
from neurocomp.pytorch.layers import VOLTAGE, Layer
from neurocomp.pytorch.responses import alike, responses
from neurocomp.pytorch.tracing.signals import Folder
from neurocomp.pytorch.trial import Trial


class Assembly:
    """`outputs` gives, for each output node, what the module returned in its place."""

    def __init__(self, trial: Trial, kinds: Mapping[str, str], step_ms: float) -> None:
        self.trial, self.kinds, self.builder = trial, kinds, Builder(step_ms)
        self.layers = {layer.name: layer for layer in trial.layers}
        self.outputs: dict[str, Head] = {}
        for name, values in trial.inputs.items():
            self.builder.add_input(name, values.shape[2:], kinds[name])
        unsigned = {*self.layers, *(name for name, kind in kinds.items() if kind == "spikes")}
        binary = {layer.name for layer in trial.layers if layer.cells.max_spikes == 1}
        gates = SpikingGates(self.builder, trial.names, unsigned, binary)
        self.folder = Folder(trial.tracer.signals, gates)
        self.drives: dict[str, Affine] = {}
        for layer in trial.layers:
            self._add_layer(layer, layer.cells, self._drive(layer))
        self.heads = heads_of(trial, self.folder)

    def graph(self, other: Trial) -> Graph:
        """`other` is a second trial, of more steps if the module can take them."""
        never_resets = {layer.name: layer.never_resets for layer in self.trial.layers}
        steps, longer = self.trial.steps, dict[int, Head]()
        if other.steps != steps and any(head.total for head in self.heads):
            again = Assembly(other, self.kinds, self.builder.step_ms)
            longer = {head.index: head for head in again.heads}
        heads = [settled(head, steps, longer.get(head.index), other.steps) for head in self.heads]
        for head in outputs_among(heads, self.builder.graph, never_resets):
            if other.steps == steps:
                self._require_any_length(head)
            self.outputs[self._add_head(head)] = head
        idle = [name for name in self.layers if never_resets[name] and name not in self.outputs]
        graph = self.builder.graph
        graph.remove_nodes_from([name for name in idle if not graph.out_degree(name)])
        ways = {head.answer_by for head in self.outputs.values()}
        if len(ways := ways - {"total"} if "sum" in ways else ways) > 1:
            raise GraphError("the module's outputs are scored in different ways; return one")
        return self.builder.finish(self.outputs, answer_by=ways.pop(), **self.builder.first_fold())

    def _require_any_length(self, head: Head) -> None:
        """With one length to go by, "the last 8 steps" looks the same as "all but the first 2"."""
        graph = self.builder.graph
        gates = [name for name, model in graph.nodes(data="model") if model == "max"]
        looks_back = any(delay for *_, delay in graph.in_edges(gates, data="delay"))
        if (
            head.answer_by == "last"
            and head.kept is None
            and (looks_back or head.level.longest_delay)
        ):
            raise GraphError(f"the module's result {TIED_TO_LENGTH}")

    def _drive(self, layer: Layer) -> Affine:
        drive = self._with_first_steps(layer)
        if layer.feedback is not None:
            back = self.folder.affine(layer.feedback)
            late = back.shifted(1) if layer.neurons.feeds_back_from_start else back.delayed(1)
            drive = Affine.total([drive, late])
        self.drives[layer.name] = drive.delayed(layer.neurons.input_lag)
        return self.drives[layer.name]

    def _with_first_steps(self, layer: Layer) -> Affine:
        """Until its delayed sources have begun, a layer may go without their bias too."""
        drive = steady = self.folder.affine(layer.drives[-1])
        expected = responses(steady)
        for step, operand in enumerate(layer.drives):
            if operand is layer.drives[-1]:
                break
            own = self.folder.affine(operand)
            begun = {key: value for key, value in expected.items() if key[1] <= step}
            if step >= max(steady.longest_delay, 1) or not alike(begun, responses(own)):
                raise GraphError(f"{layer.place} is fed in another way in step {step} than later")
            if not np.allclose(own.bias, steady.bias, 1e-5, 1e-6):
                drive = drive.plus_once(own.bias - steady.bias, step)
        return drive

    def _add_layer(self, layer: Layer, cells: Cells, drive: Affine) -> None:
        if cells.v_th is not None and np.isinf(cells.v_th).all():
            cells = replace(cells, v_th=None)
        with failing_at(layer.place, GraphError):
            self.builder.add_cells(layer.name, layer.shape, cells, require_spikes(drive))

    def _add_head(self, head: Head) -> str:
        if head.bare in self.layers:
            return str(head.bare)
        voltages = {
            source: (replace(self.layers[name].cells, v_th=None), self.drives[name])
            for source in sorted(head.level.sources)
            if (name := source.removesuffix(VOLTAGE)) != source
        }
        name = str(head.bare).removesuffix(VOLTAGE)
        if head.bare in voltages and not self.builder.graph.out_degree(name):
            self.builder.graph.remove_node(name)
            self._add_layer(self.layers[name], *voltages[head.bare])
            return name
        name = self.trial.names.new("output")
        with failing_at("the module's result", GraphError):
            cells, drive = read_out_of(head.level, voltages)
            if head.kept is not None:
                cells, drive = Cells(keep_v=head.kept), head.level
            self.builder.add_cells(name, head.table.shape, cells, require_spikes(drive))
        return name
