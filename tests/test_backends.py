"""What every backend must do. Name others in NEUROCOMP_BACKENDS to hold them to it, too."""

import copy
import os
import pickle

import numpy as np
import pytest

import neurocomp as nc
from tests.circuits import assert_same_run, effective_weights, plain_lif, random_circuit, small_chip

pytestmark = [
    pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning"),
    pytest.mark.parametrize(
        "backend",
        [
            "emulator",
            pytest.param("lava", marks=pytest.mark.lava),
            *os.environ.get("NEUROCOMP_BACKENDS", "").split(),
        ],
    ),
]


def case(seed, noisy=False):
    graph, inputs = random_circuit(seed, largest=12, steps=16)
    if noisy:
        graph.add_node("noise", model="poisson", rate_hz=300)
        graph.add_edge("noise", "a", weight=20, connect="all")
    return graph, nc.compile(graph, small_chip("loihi2", compartments=5)), inputs


@pytest.mark.parametrize("seed", [3, 4])
def test_states_and_counts_equal_a_plain_lif(backend, seed):
    graph, program, inputs = case(seed)
    result = program.run(inputs, record="all", backend=backend)
    for sample, given in enumerate(inputs):
        wanted, _ = plain_lif(graph, given, wraps_at_16_bits=True)
        for name, variables in wanted.items():
            for variable, trace in variables.items():
                np.testing.assert_array_equal(result.trace(name, variable)[sample], trace)
        spikes = {name: own["spikes"].sum(axis=0) for name, own in wanted.items()}
        assert result.counts.per_sample.spikes[sample] == sum(map(np.sum, spikes.values())) > 0
        spikes["in"] = given.sum(axis=0)
        assert result.counts.per_sample.synaptic_ops[sample] == sum(
            np.count_nonzero(effective_weights(edge), axis=0) @ spikes[source]
            for source, _, edge in graph.edges(data=True)
        )


def test_samples_start_afresh_and_end_at_their_lengths(backend):
    _, program, inputs = case(3)
    both = program.run(inputs, lengths=[16, 9], backend=backend)
    alone = program.run(inputs[1, :9])
    np.testing.assert_array_equal(both.output[1, :9], alone.output)
    assert not both.output[1, 9:].any()
    assert both.counts.per_sample[1] == alone.counts.per_sample[0]


def test_a_seed_gives_the_same_noise_counts_and_cost_everywhere(backend):
    _, program, inputs = case(4, noisy=True)
    result = program.run(inputs, record="all", seed=7, backend=backend)
    assert_same_run(program.run(inputs, record="all", seed=7), result)
    other = program.run(inputs, record="all", seed=8)
    assert (other.spikes("noise") != result.spikes("noise")).any()


def test_a_session_and_its_copies_equal_one_run(backend):
    _, program, inputs = case(4, noisy=True)
    whole = program.run(inputs[0], record="all", seed=3)
    session = program.start("all", seed=3, backend=backend)
    session.run(inputs[1, :3])
    session.reset()
    assert session.steps == session.counts.spikes == 0
    np.testing.assert_array_equal(session.run(inputs[0, :9]).output, whole.output[:9])
    np.testing.assert_array_equal(session.read("a", "v"), whole.trace("a", "v")[8])
    for twin in (copy.copy(session), pickle.loads(pickle.dumps(session))):
        np.testing.assert_array_equal(twin.run(inputs[0, 9:]).output, whole.output[9:])
        assert (twin.counts, twin.cost) == (whole.counts, whole.cost)
    assert session.steps == 9


def test_an_unknown_option_is_refused(backend):
    _, program, inputs = case(3)
    with pytest.raises(nc.InputError, match="colour"):
        program.run(inputs, backend=backend, colour="red")
