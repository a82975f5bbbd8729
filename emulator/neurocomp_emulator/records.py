"""The records that Python and the engine share. Arrays appear in them as raw addresses."""

from __future__ import annotations

import numpy as np

from neurocomp.base.intrinsics import record
from neurocomp.ir.step import Step
from neurocomp.mapping.loads import WORK
from neurocomp.runtime.tally import SampleCounts

BLOCK = 512  # Neurons that sleep and wake together.
BLOCK_BITS = 9

LONGEST_RING = 64  # Steps ahead for which a tile's ports can take input.

# A tile's memory is a header of int64, then rows of int32: these, its states, its ports for each
# step of its ring, and the rows in which delayed sums wait to be floored.
ACTIVE, PAYLOAD, SCRATCH, FIRED, STATES = range(5)  # FIRED has a bit for each neuron.
AWAKE, OVERFLOWS, SATURATIONS, EVENTS, NOISE_LEVEL, NOISE_KEY = range(6)  # The key has two words.
UPDATED_AT = 8  # Each block's step after its last update.
PENDING = UPDATED_AT + 64  # For each step of the ring, the blocks that have input waiting.
HEADER = PENDING + LONGEST_RING  # Rows then start on a cache line.

# A slot of the spike history is int32: count, whether any value is not 1, ids, then values.
COUNT, WEIGHTED, IDS = range(3)

# Kinds of link; see rows.py and links.py.
SPARSE, FOURS, GAPS, DELAYED, SINGLE, LISTED, DENSE, KERNEL = range(8)
TARGET_BITS, WEIGHT_SHIFT = 14, 20  # A delayed synapse's word has its delay between these.
DENSE_LANES = 64
BUNDLE = 8  # Channels of one source core whose loads are added as one vector.
MANY_CORES = 64  # Beyond these, visits are worth fetching ahead, and worth avoiding.
FIRING = 3  # The kind of the channel that counts a core's own spikes.
# A spike's visit to a core is one word: that core, the kind of synapse, a message, and the events.
KIND_SHIFT, MESSAGE_SHIFT, EVENTS_SHIFT = 26, 28, 29
CORE_MASK = (1 << KIND_SHIFT) - 1

# Where the engine puts each of the tally's counts, and each kind of work that takes time.
SAMPLE_COUNTS, KINDS_OF_WORK = len(SampleCounts._fields), len(WORK)
SPIKES, SYNAPTIC_OPS, MESSAGES, HOPS, SAMPLE_OVERFLOWS, SAMPLE_SATURATIONS = map(
    SampleCounts._fields.index,
    ("spikes", "synaptic_ops", "messages", "hops", "overflows", "saturations"),
)
UPDATING, FIRING_WORK, SENDING, SYNAPSE_WORK, RECEIVING, HOPPING = map(
    WORK.index, ("neuron", "spike", "send", "dense_synapse", "receive", "east_west_hop")
)


TILE = record(
    "size stride stage lag worker on_host graded ports states side_state population",
    "neurons population_size offset first",  # Its neurons as the user and as the engine count them.
    "memory history depth ring spare_rows slot_bytes",
    "registers uniform initial clear_interval clear_first",
    "aliases thresholds voltage_row noise_keys",
    "first_link last_link first_probe last_probe kernel looks_ahead",
    "fires bundled_from one_visit_each one_entry_each one_bundle",
    "trains most repeats repeated_after",
    "feed feed_bytes feed_peak fed_ports events event_values",  # Input spikes or injected currents.
)
LINK = record(
    "kind source delay row gain floor_into floor_shift floor_from",
    "starts first last sources words width batch taps fetched",
    "state_row peak",  # For links that add in order: what they add to, and their largest weight.
)
ENTRY = np.dtype([("bundle", np.int32), ("amounts", np.uint16, BUNDLE)])
PROBE = record("row count neurons columns out width")
CHANNEL = np.dtype([(name, np.int32) for name in ("source", "target", "kind")])
RUN = record(
    "worker team arrivals halt pause sleep nap",
    "tiles tile_count links channels probes address stride fetched",
    "samples lengths start stop window finish first_row steps",
    "sent per_sample overflows saturations critical",
    "lag entry_starts entries loads listed touched visit_spans visits digests digest_sums",
    "cores core_loads sites link_loads mesh_links mesh_row updates busiest_when_idle times",
    "cleared draw drawn_again",  # The last clear's step, and the code that draws trains.
    "learn learners learner_count draws_used",
)

# A plastic projection. Its sides are the sources, then the targets; learners.py lays them out.
LEARNER = record(
    "sides operands operand_count addresses probes probe_count draws",
    "delay port_row exponent epoch period graded by_source by_target own_draws key second_key",
    "clips variables variable_count variable_bytes scratch scratch_bytes identities draw periodic",
    "dense width row_kernel column_kernel column_identities",
    "starts targets column_starts column_synapses column_sources listed",
    "sums places updates strain has_tag clock",  # `clock` is its own step at the first of `draws`.
)
SIDE = record(
    "size stride first_tile last_tile traces trace_count",
    "fired_at flags fired count live",  # `count` is the address of how many have `fired`.
)
TRACE = np.dtype(
    [*record("stream whole fraction kicked port_row values history own").descr, ("keep", float)]
)
# A rule's register: a side's `flags`, or its trace at the spikes of the side `when`.
OPERAND = record("side when flags history own scratch")
BY_SOURCE, BY_TARGET, PERIODIC = range(3)
COPY = record("start rows row_bytes count narrow out")  # What a learner records in each step.
TRACE_BLOCK = 64  # Traces that are passed over together while all are 0.


def state_row(step: Step, name: str) -> int:
    return STATES + step.states.index(name)


def port_row(step: Step, name: str) -> int:
    """Its row in the first step of the ring."""
    return STATES + len(step.states) + step.ports.index(name)
