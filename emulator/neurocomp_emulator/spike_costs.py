"""Lays out what each spike costs, so that accounting for one takes a vector add or two."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, distinct, spans
from neurocomp.mapping.layout import Mapping
from neurocomp.mapping.traffic import Traffic
from neurocomp_emulator.records import (
    BUNDLE,
    CHANNEL,
    ENTRY,
    EVENTS_SHIFT,
    FIRING,
    KIND_SHIFT,
    MESSAGE_SHIFT,
)

_MOST_EVENTS = 2**15 - 1


class SpikeCosts(NamedTuple):
    """An element's entries are `starts[e]:starts[e + 1]`. Each names a bundle of channels, and
    has an amount for each of them: twice the synaptic events, plus the message.
    """

    channels: Array
    starts: Array
    entries: Array


def visits(traffic: Traffic) -> Array:
    """A word for each entry of the traffic's matrices."""
    words = (traffic.target | traffic.storage << KIND_SHIFT)[traffic.synapses.indices]
    words |= traffic.messages.data.astype(np.int32) << MESSAGE_SHIFT
    return np.asarray(words | traffic.synapses.data.astype(np.int64) << EVENTS_SHIFT, np.int64)


def worth_bundling_from(mapping: Mapping, elements: Array) -> float:
    """How many of these must fire in a step for most of their channels to be used twice."""
    traffic, starts = mapping.traffic, mapping.traffic.synapses.indptr
    if not (made := int((starts[elements + 1] - starts[elements]).sum())):
        return 0
    if mapping.core[elements[0]] < 0:  # All of the host's populations share its channels.
        channels = len(distinct(traffic.synapses.indices[spans(starts, elements)]))
    else:
        channels = traffic.channels_from[np.unique(mapping.core[elements])].sum()
    return float(2 * channels * len(elements) / made)


def spike_costs(mapping: Mapping, order: Array, bundled: Array) -> SpikeCosts:
    """`order` has the element at each of the engine's places. Only the `bundled` get entries."""
    traffic, on_chip = mapping.traffic, np.flatnonzero(mapping.circuit.is_neuron)
    channels, places = _channels(mapping)
    shape = (len(mapping.core), mapping.n_cores)
    firing = sparse.csr_array((np.full(len(on_chip), 2), (on_chip, mapping.core[on_chip])), shape)
    own = order[bundled]
    listed = sparse.hstack(
        [2 * traffic.synapses[own].astype(np.int64) + traffic.messages[own], firing[own]]
    ).tocoo()
    # Events beyond what an amount can hold go into further entries.
    repeats = np.maximum(-(-(listed.data >> 1) // _MOST_EVENTS), 1)
    which = np.repeat(np.arange(len(repeats)), repeats)
    layer = np.arange(len(which)) - (np.cumsum(repeats) - repeats)[which]
    events = np.minimum((listed.data[which] >> 1) - layer * _MOST_EVENTS, _MOST_EVENTS)
    bundle, lane = np.divmod(places[listed.col[which]], BUNDLE)
    layers, bundles = int(repeats.max(initial=1)), len(channels) // BUNDLE + 1
    keys = (np.flatnonzero(bundled)[listed.row[which]] * layers + layer) * bundles + bundle
    keys, entry = np.unique(keys, return_inverse=True)
    entries = np.zeros(len(keys), ENTRY)
    entries["bundle"] = keys % bundles
    entries["amounts"][entry, lane] = 2 * events + (listed.data[which] & 1) * (layer == 0)
    starts = np.searchsorted(keys // (layers * bundles), np.arange(len(order) + 1))
    return SpikeCosts(channels, starts, entries)


def _channels(mapping: Mapping) -> tuple[Array, Array]:
    """The traffic's channels and one for each core's own spikes, in bundles by source core; and
    where each lies among them.
    """
    traffic, cores = mapping.traffic, np.arange(mapping.n_cores)
    listed = np.zeros(len(traffic.source) + len(cores), CHANNEL)
    routed, firing = listed[: len(traffic.source)], listed[len(traffic.source) :]
    firing["source"], firing["target"], firing["kind"] = cores, cores, FIRING
    routed["source"], routed["target"], routed["kind"] = (
        traffic.source,
        traffic.target,
        traffic.storage,
    )

    counts = np.bincount(listed["source"] + 1)
    padding = -counts % BUNDLE
    order, places = np.argsort(listed["source"], kind="stable"), np.empty(len(listed), np.int64)
    places[order] = np.arange(len(listed)) + np.repeat(np.cumsum(padding) - padding, counts)
    channels = np.zeros(len(listed) + padding.sum(), CHANNEL)
    channels[places] = listed
    return channels, places
