"""Notes the numbers that a user's code hands to torch, wherever it has them from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def weighted_size(values: Tensor) -> float:
    """The sum of its finite values' sizes, each weighted by its place and its sign."""
    own = values.detach().to_dense().flatten().cpu()
    own = (own.abs() if own.is_complex() else own).double().nan_to_num(0, 0, 0)
    return float((own.abs() + own / 4) @ (2 + torch.arange(len(own)).double().cos()))


class Operands(TorchFunctionMode):
    """A setting shows among the `numbers` even if its term happens to be 0. The `path` tells which
    branches the code took.
    """

    def __init__(self) -> None:
        super().__init__()
        self.path, self._constants = list[Callable[..., Any]](), list[Any]()

    @property
    def numbers(self) -> list[float]:
        return [weighted_size(x) if isinstance(x, Tensor) else float(x) for x in self._constants]

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        given = [*args, *(kwargs or {}).values()]
        result = function(*args, **kwargs or {})
        if torch.compiler.is_compiling():  # It would cut the user's compiled loss into pieces.
            return result
        # What only looks at a tensor, to print or log it, has no say in the loss.
        if any(isinstance(own, Tensor) and own.requires_grad for own in _flat([result])):
            self.path.append(function)
            self._constants += filter(_is_constant, _flat(given))
        return result


def _flat(given: Sequence[Any]) -> Iterator[Any]:
    for own in given:
        parts = (own.start, own.stop, own.step) if isinstance(own, slice) else own
        yield from _flat(parts) if isinstance(parts, tuple | list) else [own]


def _is_constant(own: Any) -> bool:
    number = isinstance(own, int | float | np.integer | np.floating)
    return number or (isinstance(own, Tensor) and not own.requires_grad)
