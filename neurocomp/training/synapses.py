"""A projection in torch: trainable values, and perhaps delays, in the pattern of its edge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, InputError
from neurocomp.ir.projection import Projection, compact_delay
from neurocomp.ir.weights import Dense, Kernel, Sparse
from neurocomp.training.layers import Path
from neurocomp.training.surrogates import straight_through

_LARGEST_MATRIX = 2**26


def is_blank(values: Array) -> bool:
    """Equal weights to all from all would leave their neurons equal for good."""
    return not values.any() or (
        values.ndim > 1 and len(values) > 1 and values.min() == values.max()
    )


class Synapses(nn.Module):
    """Weights no larger than `dead_zone` count as zero, yet go on learning and may return.

    Those that are not `kept` stay zero. With `longest` above 0, each delay is learnt, up to so
    many steps, by a gradient that looks about `blur` steps to either side. A conductance is
    never below zero.
    """

    kept: Tensor | None
    places: Tensor

    def __init__(
        self, projection: Projection, keep_zeros: bool, longest: int, conducts: bool
    ) -> None:
        super().__init__()
        self.conducts = conducts
        self.was_blank = is_blank(projection.weights.values)
        if longest and isinstance(projection.weights, Dense):
            given = projection.weights
            listed = given.with_values(np.ones(given.shape)).to_sparse()
            projection = replace(projection, weights=listed.with_values(given.values.T.ravel()))
        self.projection, self.dead_zone, self.blur, weights = (
            projection,
            0.0,
            1.5,
            projection.weights,
        )
        self.delays: list[int] = [*range(1, longest + 1)] or np.unique(projection.delay).tolist()
        if (
            isinstance(weights, Sparse)
            and np.prod(weights.shape, dtype=float) * max(longest, 1) > _LARGEST_MATRIX
        ):
            raise GraphError(
                f"edge {projection.name}: training takes matrices of up to {_LARGEST_MATRIX:,} "
                "cells, counted once for each step that a delay can learn"
            )
        self.weight = nn.Parameter(self.laid_out(weights.values, torch.float64).contiguous())
        pruned = keep_zeros and weights.values.any() and not weights.values.all()
        self.kept = self.laid_out(weights.values != 0, torch.bool).contiguous() if pruned else None
        self.delay = nn.Parameter(
            torch.tensor(np.resize(projection.delay, weights.values.size * bool(longest))).double()
        )
        if isinstance(weights, Sparse):
            rank = np.resize(np.searchsorted(self.delays, projection.delay), len(weights.values))
            self.places = torch.tensor(np.array([rank, weights.sources, weights.targets], np.int64))

    def _apply(self, move: Callable[[Tensor], Tensor], recurse: bool = True) -> Synapses:
        """Moves `kept` and `places` too. As buffers, they would be averaged with the weights."""
        for name in ("kept", "places"):
            if (own := getattr(self, name, None)) is not None:
                setattr(self, name, move(own))
        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
        return self

    def laid_out(
        self, values: Array, dtype: torch.dtype, device: torch.device | str = "cpu"
    ) -> Tensor:
        """A matrix lies source by source, as events take it."""
        if values.ndim == 2:
            return torch.tensor(np.ascontiguousarray(values.T), dtype=dtype, device=device).T
        return torch.tensor(np.array(values), dtype=dtype, device=device)

    def lie_by_source(self) -> None:
        """Quicker for a matrix, but some of torch's optimisers take only contiguous parameters."""
        for own in (self.weight, self.kept):
            if own is not None and own.ndim == 2:
                own.data = own.data.T.contiguous().T

    @property
    def learns_delays(self) -> bool:
        return bool(len(self.delay))

    def values(self) -> Tensor:
        """The weights that count, without a gradient."""
        values = self.weight.detach().clamp(min=0) if self.conducts else self.weight.detach()
        values = values if self.kept is None else values * self.kept
        return values * (values.abs() > self.dead_zone) if self.dead_zone else values

    def keep_within_limits(self) -> None:
        """A parameter that drifted past its limit would take as long to come back."""
        if self.learns_delays:
            self.delay.detach().clamp_(0.6, self.delays[-1] + 0.4)
        if self.conducts:
            self.weight.detach().clamp_(min=0)

    def whole_delays(self) -> Tensor:
        return self.delay.detach().round().clamp(1, self.delays[-1]).long()

    def current(self) -> Projection:
        if self.weight.shape != (shape := self.projection.weights.values.shape):
            raise InputError(
                f"edge {self.projection.name}: its weight has become {tuple(self.weight.shape)}, "
                f"but must stay {shape}"
            )
        values, projection = np.array(self.values().cpu().numpy(), order="C"), self.projection
        delay = (
            compact_delay(self.whole_delays().cpu().numpy())
            if self.learns_delays
            else projection.delay
        )
        return replace(projection, weights=projection.weights.with_values(values), delay=delay)

    def paths(
        self, values: Tensor, port: int = 0, later: int = 0, floored: Sequence[Tensor] = ()
    ) -> list[Path]:
        """One for each delay, with these values. They come `later` steps after it."""
        weights, source = self.projection.weights, self.projection.source
        if isinstance(weights, Kernel):
            return [Path(source, port, self.delays[0] + later, values, weights, floored)]
        if isinstance(weights, Dense):
            return [
                Path(
                    source, port, self.delays[0] + later, values.T, None, [own.T for own in floored]
                )
            ]
        rank = self.whole_delays() - 1 if self.learns_delays else self.places[0]
        shape, places = (len(self.delays), *weights.shape[::-1]), (rank, *self.places[1:])
        whole, *parts = (own.new_zeros(shape).index_put(places, own) for own in (values, *floored))
        if self.delay.requires_grad and self.learns_delays and torch.is_grad_enabled():
            whole = straight_through(whole + self._blurred(values.detach(), shape), whole)
        matrices = zip(self.delays, whole.unbind(), *(part.unbind() for part in parts), strict=True)
        return [
            Path(source, port, delay + later, matrix, None, own) for delay, matrix, *own in matrices
        ]

    def _blurred(self, values: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Each weight spread over the steps around its delay, which so gets a gradient."""
        steps = torch.arange(1, shape[0] + 1, device=values.device)[:, None]
        within = straight_through(self.delay, self.delay.detach().clamp(1, shape[0])).to(
            values.dtype
        )
        shares = torch.softmax(((steps - within) / self.blur) ** 2 / -2, dim=0)
        cells = self.places[1] * shape[2] + self.places[2]
        return (
            values.new_zeros(shape[0], shape[1] * shape[2])
            .index_copy(1, cells, shares * values)
            .view(shape)
        )
