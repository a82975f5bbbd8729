"""The records that Python and the engine share. Arrays appear in them as raw addresses."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.mapping.loads import WORK
from neurocomp.runtime.tally import SampleCounts

BLOCK = 256  # Neurons that sleep and wake together.
BLOCK_BITS = 8
LARGEST_TILE = 64 * BLOCK  # One bit per block fits a word; the accumulators fit the cache.

# A tile's memory is a header of int64, then rows of int32: these, its ports, and its states.
ACTIVE, PAYLOAD, SCRATCH, PORTS = range(4)
AWAKE, OVERFLOWS, SATURATIONS, EVENTS, NOISE_LEVEL, NOISE_KEY = range(6)  # The key has two words.
FIRED = NOISE_KEY + 2
UPDATED_AT = FIRED + 4  # FIRED is a block's bitmap; then each block's step after its last update.
HEADER = UPDATED_AT + 69  # Rows then start on a cache line.

# A slot of the spike history is int32: count, whether any value is not 1, ids, then values.
COUNT, WEIGHTED, IDS = range(3)

SPARSE, FOURS, GAPS, LISTED, DENSE, KERNEL = range(6)  # Kinds of link; see rows.py and links.py.
DENSE_LANES = 64
BUNDLE = 8  # Channels of one source core whose loads are added as one vector.
FIRING = 3  # The kind of the channel that counts a core's own spikes.

# Where the engine puts each of the tally's counts, and each kind of work that takes time.
SAMPLE_COUNTS, KINDS_OF_WORK = len(SampleCounts._fields), len(WORK)
SPIKES, SYNAPTIC_OPS, MESSAGES, HOPS, SAMPLE_OVERFLOWS, SAMPLE_SATURATIONS = map(
    SampleCounts._fields.index,
    ("spikes", "synaptic_ops", "messages", "hops", "overflows", "saturations"),
)
UPDATING, FIRING_WORK, SENDING, SYNAPSE_WORK, RECEIVING, HOPPING = map(
    WORK.index, ("neuron", "spike", "send", "dense_synapse", "receive", "east_west_hop")
)


def _record(*fields: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for group in fields for name in group.split()])


TILE = _record(
    "size stride stage lag worker on_host graded ports states side_state population",
    "neurons population_size offset first",  # Its neurons as the user and as the engine count them.
    "memory history slot_bytes registers uniform initial clear_interval clear_first",
    "aliases thresholds voltage_row noise_keys",
    "first_link last_link first_probe last_probe kernel one_entry_each one_bundle",
    "feed feed_bytes feed_peak fed_ports events event_values",  # Input spikes or injected currents.
)
LINK = _record(
    "kind source delay row gain floor_into floor_shift",
    "starts first last sources words width batch taps",
    "state_row peak",  # For links that add in order: what they add to, and their largest weight.
)
ENTRY = np.dtype([("bundle", np.int32), ("amounts", np.uint16, BUNDLE)])
PROBE = _record("row count neurons columns out width")
CHANNEL = _record("source target kind first_link step_x hops_x step_y hops_y")
RUN = _record(
    "worker team arrivals halt pause depth",
    "samples lengths start stop window finish first_row steps",
    "sent per_sample overflows saturations critical",
    "lag entry_starts entries loads listed touched core_loads link_loads busy",
    "cores mesh_links updates busiest_when_idle times",
    "cleared learn learners learner_count tiles address",  # `cleared`: the last clear's step.
)

# A plastic projection. Its sides are the sources, then the targets; learners.py lays them out.
LEARNER = _record(
    "sides operands operand_count addresses probes probe_count draws",
    "delay port_row exponent epoch period graded by_source by_target own_draws key second_key",
    "clips variables variable_count variable_bytes scratch scratch_bytes identities draw periodic",
    "dense width row_kernel column_kernel column_identities",
    "starts targets column_starts column_synapses column_sources listed",
    "sums places updates strain has_tag clock",  # `clock` is its own step at the first of `draws`.
)
SIDE = _record(
    "size stride first_tile last_tile traces trace_count",
    "fired_at flags fired count live",  # `count` is the address of how many have `fired`.
)
TRACE = np.dtype(
    [*_record("stream whole fraction kicked port_row values history own").descr, ("keep", float)]
)
# A rule's register: a side's `flags`, or its trace at the spikes of the side `when`.
OPERAND = _record("side when flags history own scratch")
BY_SOURCE, BY_TARGET, PERIODIC = range(3)
COPY = _record("start rows row_bytes count narrow out")  # What a learner records in each step.
TRACE_BLOCK = 64  # Traces that are passed over together while all are 0.


def address(array: Array) -> int:
    """The caller must keep the array alive for as long as the engine may run."""
    return int(array.ctypes.data)


def aligned(count: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, and share none with anything else."""
    size = np.dtype(dtype).itemsize
    spare = np.zeros(count + 192 // size, dtype)
    start = -address(spare) % 64 // size
    return spare[start : start + count]
