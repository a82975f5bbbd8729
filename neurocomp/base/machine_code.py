"""Turns LLVM text into machine code for this processor, once in each process."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from neurocomp.base.shield import uninterrupted

_LOCK = threading.Lock()


@cache
def has_avx512() -> bool:
    return bool(llvm.get_host_cpu_features().get("avx512f"))


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=2, jit=True)


@cache
def _compiled(source: str) -> tuple[int, Any]:
    """With the engine, which owns the code."""
    module = llvm.parse_assembly(source, llvm.create_context())
    module.verify()
    engine = llvm.create_mcjit_compiler(module, _target_machine())
    engine.finalize_object()
    return int(engine.get_function_address("update")), engine


@cache
def machine_code(source: str) -> int:
    """The address of a module's function, which stays valid for good."""

    def once() -> int:
        with _LOCK:
            return _compiled(source)[0]

    return uninterrupted(once)
