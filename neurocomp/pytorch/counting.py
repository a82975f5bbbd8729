"""`nc.count_macs`: the multiply-adds of the user's own ANN."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from neurocomp.base.errors import InputError
from neurocomp.cost.ann import Macs
from neurocomp.pytorch.tracing.borrowing import on_copies

_aten = torch.ops.aten


def count_macs(module: torch.nn.Module, example: torch.Tensor | tuple[object, ...]) -> Macs:
    """Counts the matrix products and convolutions in `module(example)`, for `result.price(ann=)`.

    `example` is the input of one whole inference, with a batch of one; a tuple is several
    arguments. The module is left as it was.
    """
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"count_macs takes a torch.nn.Module, not {type(module).__name__}")
    for name, part in module.named_modules():
        if _hides_its_products(part):
            raise InputError(
                f"the multiply-adds of {name or 'the module'} ({type(part).__name__}) cannot be "
                "counted; count the plain float model, or give the number yourself"
            )
    given = example if isinstance(example, tuple) else (example,)
    counter = FlopCounterMode(display=False, custom_mapping=_UNCOUNTED)
    # Fused kernels hide their products from the counter. Gradients keep attention off its own.
    unfused = torch.backends.mkldnn.flags(False, allow_tf32=None)
    try:
        with on_copies(module), torch.enable_grad(), unfused, counter:
            _require_one_inference(module.requires_grad_(), given)
            module(*given)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the module does not run on the example: {error}") from error
    counts = counter.get_flop_counts().get("Global", {})
    convolution = sum(flops for op, flops in counts.items() if "conv" in str(op)) // 2
    if not (total := sum(counts.values()) // 2):
        raise InputError("the module made no matrix product and no convolution on the example")
    return Macs(total - convolution, convolution)


def _require_one_inference(module: torch.nn.Module, given: tuple[object, ...]) -> None:
    """The batch is the first axis, unless a layer that takes its steps first shows another."""

    def require(arguments: tuple[object, ...], axis: int) -> None:
        shape = tuple(getattr(arguments[0], "shape", ())) if arguments else ()
        if len(shape) > axis + 1 and shape[axis] != 1:
            raise InputError(
                f"the example holds {shape[axis]} inferences; give one, as a batch of one"
            )

    steps_first = [part for part in module.modules() if not getattr(part, "batch_first", True)]
    for part in steps_first:
        part.register_forward_pre_hook(lambda _, arguments: require(arguments, 1))
    if not steps_first:
        require(given, 0)


def _hides_its_products(part: torch.nn.Module) -> bool:
    if isinstance(part, torch.nn.Bilinear | torch.jit.ScriptModule):
        return True
    held = *vars(part).values(), *part.parameters(False), *part.buffers(False)
    is_sparse = any(isinstance(x, torch.Tensor) and x.layout != torch.strided for x in held)
    return is_sparse or ".quantized" in type(part).__module__


def _of_first(first: Any, *others: Any, **options: Any) -> int:
    return 2 * math.prod(first)


def _of_second(first: Any, second: Any, *others: Any, **options: Any) -> int:
    return 2 * math.prod(second)


def _of_attention(query: Any, key: Any, value: Any, *others: Any, **options: Any) -> int:
    return int(2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1]))


# Operations from their arguments' shapes, for what torch's counter passes over.
_UNCOUNTED = {
    _aten.mv: _of_first,
    _aten.dot: _of_first,
    _aten.addmv: _of_second,
    _aten._scaled_dot_product_flash_attention_for_cpu: _of_attention,
}
