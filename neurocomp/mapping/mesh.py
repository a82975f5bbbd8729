"""X-then-Y routing on the mesh of tiles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array

DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))


@dataclass(frozen=True, eq=False)
class Routes:
    """The way from each `source` core to its `target`. Messages of the host (-1) take no hops.

    The link that leaves tile (x, y) in direction d has the number (y * width + x) * 4 + d.
    """

    sites: Array
    source: Array
    target: Array

    @cached_property
    def width(self) -> int:
        return int(self.sites[:, 0].max(initial=0)) + 1

    @cached_property
    def n_links(self) -> int:
        return self.width * (int(self.sites[:, 1].max(initial=0)) + 1) * len(DIRECTIONS)

    @cached_property
    def offsets(self) -> Array:
        """Per route, its signed length along x and along y."""
        start = np.where(self.source < 0, self.target, self.source)
        places = self.sites[:, :2].astype(np.int64)
        return np.asarray(places.take(self.target, axis=0) - places.take(start, axis=0))

    @cached_property
    def hops(self) -> Array:
        return np.asarray(np.abs(self.offsets).sum(axis=1))

    def loads(self, carried: Array) -> Array:
        """What each link carries, given what each route does."""
        (dx, dy), row = self.offsets.T, 4 * self.width
        start = (row * self.sites[:, 1] + 4 * self.sites[:, 0])[self.source]
        turn = start + 4 * dx
        places = [
            start + (dx < 0),
            turn + (dx < 0),
            turn + 2 + (dy < 0),
            turn + row * dy + 2 + (dy < 0),
        ]
        # A leg adds at one end and takes away at the other, and running sums fill in between.
        marks = sum(
            sign * np.bincount(own, carried, self.n_links)
            for own, sign in zip(places, (1, -1, 1, -1), strict=True)
        )
        grid = np.reshape(marks, (-1, self.width, 4))
        east_west, north_south = grid[..., :2].cumsum(axis=1), grid[..., 2:].cumsum(axis=0)
        west, south = (
            -np.roll(east_west[..., 1], 1, axis=1),
            -np.roll(north_south[..., 1], 1, axis=0),
        )
        return np.stack([east_west[..., 0], west, north_south[..., 0], south], axis=2).ravel()

    @cached_property
    def links(self) -> Any:
        """A sparse (route, link) matrix of ones."""
        route = np.repeat(np.arange(len(self.hops)), self.hops)
        starts = np.concatenate([[0], np.cumsum(self.hops)])
        hop = np.arange(len(route)) - starts[route]
        (dx, dy), (x, y) = self.offsets[route].T, self.sites[self.source[route], :2].T
        along_x = np.minimum(hop, np.abs(dx))
        x, y = x + np.sign(dx) * along_x, y + np.sign(dy) * (hop - along_x)
        link = (y * self.width + x) * 4 + np.where(hop < np.abs(dx), dx < 0, 2 + (dy < 0))
        ones = np.ones(len(link), np.int64)
        return sparse.csr_array((ones, link, starts), (len(self.hops), self.n_links))
