"""Loihi as a `Target`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from neurocomp.base.errors import FitError, Problems, VerificationError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection, WeightFormat, plastic_among
from neurocomp.targets.loihi.compartment import (
    DECAY_UNITY,
    LARGEST_BIAS_MANTISSA,
    STATE_BITS,
    is_stock,
)
from neurocomp.targets.loihi.integer_lif import RELAY, LoihiLif
from neurocomp.targets.loihi.plastic import require_learnable
from neurocomp.targets.loihi.population import PopulationQuantiser
from neurocomp.targets.loihi.weights import (
    MANTISSA_BITS,
    MANTISSA_LIMITS,
    LoihiIntegers,
    grain,
    largest,
    truncate,
)
from neurocomp.targets.target import (
    CoreLayout,
    Effort,
    Grid,
    Lowered,
    Means,
    Relay,
    Request,
    RowFormat,
    Target,
    another_family,
)

_LONGEST_DELAY = 64
_OPERATIONS_OF_A_LIF = 12
_MEANS = (
    Means(0.2, {"fine": True}),
    Means(0.2, {"made_up": True}),
    Means(0.2, {"made_up": False}),
    Means(0.3, {"fine": True, "wide": True}),
    Means(0.5, {"fine": True, "doubled": True}),
    Means(0.5, {"fine": True, "wide": True, "doubled": True}),
    Means(0.5, {"made_up": True, "off_rest": True}),
)


class Loihi(Target):
    """Loihi 1, Loihi 2 and Lava's simulator. The layout is nengo-loihi's; see docs/mapping.md."""

    name = "loihi"
    layout = CoreLayout(
        RowFormat(block_shift=6, header_bits=10, word_shift=6, least_index_bits=6),
        state_bits=STATE_BITS,
        table_entry_bits=32,
        lone_synapse_bits=64,
        least_delay_slots=8,
        slots_of_a_shared_axon=2,
        usual_neurons=512,
    )
    stand_in = "loihi1"
    learns = True
    bias_bits = LARGEST_BIAS_MANTISSA.bit_length()
    slowest_decay_steps = DECAY_UNITY

    def lower(self, request: Request) -> Lowered:
        model = request.population.model
        if isinstance(model, RealDynamics):
            lowered = PopulationQuantiser(request).run()
        elif isinstance(model, LoihiIntegers):
            _require_formats(request)
            edges = {edge: [_as_given(request, edge)] for edge in request.edges}
            lowered = Lowered(model.lower(request.chip.arithmetic), edges)
        else:
            raise another_family(model)
        plastic = plastic_among([part for parts in lowered.edges.values() for part in parts])
        require_learnable(request, plastic)
        ports = sorted({port for part in plastic for port in part.learning.third_factors})
        return replace(lowered, neurons=lowered.neurons.with_third_factors(ports))

    def relay(self, chip: Chip, size: int) -> Relay:
        stored = WeightFormat("excitatory", 0, chip.arithmetic.weight_bits)
        neurons = LoihiLif(RELAY, (size,), dt=1.0).lower(chip.arithmetic)
        return Relay(LoihiLif.name, neurons, grain(stored), stored)

    def verify(self, circuit: Circuit) -> None:
        problems = Problems(VerificationError)
        for projection in circuit.synaptic:
            stored, values = projection.format, projection.weights.values
            assert stored is not None
            if projection.plasticity:
                (low, high), own = MANTISSA_LIMITS[stored.sign_mode], projection.plasticity.limits
                held = low <= own[0] and own[1] <= high
            else:
                held = stored.bits <= MANTISSA_BITS and (truncate(stored, values) == values).all()
            problems.require(
                stored.bits <= MANTISSA_BITS and held,
                f"projection {projection.name}: its weights do not fit their format",
            )
        problems.raise_any()

    def weight_grid(self, stored: WeightFormat) -> Grid:
        unit, most = 2.0**stored.exponent, largest(stored)
        low, high = (
            -most * (stored.sign_mode != "excitatory"),
            most * (stored.sign_mode != "inhibitory"),
        )
        return Grid(grain(stored) * unit, low * unit, high * unit)

    def chip_problems(self, chip: Chip) -> Sequence[str]:
        if (longest := chip.core.longest_delay_steps) <= _LONGEST_DELAY:
            return ()
        return [f"longest_delay_steps is {longest}, but a synapse holds at most {_LONGEST_DELAY}"]

    def update_cost(self, neurons: Neurons) -> int:
        """For microcode, which is not public, this is an estimate."""
        if "programmable_neurons" in neurons.needs:
            return -(-neurons.step.arithmetic_ops // _OPERATIONS_OF_A_LIF)
        return neurons.compartments

    def describe(self, neurons: Neurons) -> dict[str, str]:
        return {"lava": "stock" if is_stock(neurons) else "CPU-only"}

    def means(self, chip: Chip) -> Sequence[Means]:
        return [means for means in _MEANS if _is_programmable(chip) or "wide" not in means.effort]

    def trim(self, chip: Chip, factor: float) -> Effort | None:
        return None if _is_programmable(chip) else {"trim": factor}


def _as_given(request: Request, edge: int) -> Projection:
    """A rule computes as the chip does."""
    projection = request.network.projections[edge]
    if not projection.plasticity:
        return projection
    plasticity = replace(projection.plasticity, arithmetic=request.chip.learning)
    return replace(projection, plasticity=plasticity)


def _is_programmable(chip: Chip) -> bool:
    return "programmable_neurons" in chip.arithmetic.features


def _require_formats(request: Request) -> None:
    chip = request.chip
    low, high = chip.arithmetic.lowest_weight_exponent, chip.arithmetic.highest_weight_exponent
    for projection in (request.network.projections[edge] for edge in request.edges):
        if projection.format and not low <= projection.format.exponent <= high:
            raise FitError(
                f"edge {projection.name} has weight_exp {projection.format.exponent}, but "
                f"{chip.name} takes {low} to {high}; chip='lava' takes more"
            )
        if projection.format and projection.format.bits > request.weight_bits:
            raise FitError(
                f"edge {projection.name} has {projection.format.bits}-bit integer weights, "
                f"but only {request.weight_bits} are allowed; set its num_weight_bits"
            )
