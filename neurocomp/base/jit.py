"""Compiles Numba kernels on first use, and keeps them in the user's cache folder.

Numba's own cache trusts what it reads and needs a folder that it can write to. So it only ever
sees a private temporary one, filled from a zip file: checksummed, and replaced atomically.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs

from neurocomp.base.errors import FileError
from neurocomp.base.files import writing
from neurocomp.base.shield import uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])
# Kernels never allocate, so they can do without reference counts, which have no public switch.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy"}
_COMPILING = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("NEUROCOMP_CACHE") or platformdirs.user_cache_dir("neurocomp"))


def helper(function: Function, **options: Any) -> Function:
    """A function that only kernels call."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **wrappers, **options)(function))


def inlined_helper(function: Function) -> Function:
    """One so small and so much used that a call would cost more than its work."""
    return helper(function, forceinline=True)


def reordering_helper(function: Function) -> Function:
    """One whose sums of floats may be taken in any order, and so in vectors."""
    return helper(function, fastmath={"reassoc", "contract"})


def kernel(function: Function, **options: Any) -> Function:
    """A function that Python calls, always with arguments of the same types."""
    compiled: list[Any] = []

    def call(*arguments: Any) -> Any:
        if not compiled:
            _compile_into(compiled, function, tuple(map(numba.typeof, arguments)), **options)
        return compiled[0](*arguments)

    return cast(Function, call)


def atomic_kernel(function: Function) -> Function:
    """One beside which no Python runs, in any thread."""
    return kernel(function, nogil=False)


def callback(function: Callable[..., int]) -> Callable[[], int]:
    """For a function of 64-bit integers that kernels call by its address, which this gives.

    So only those who need it wait for it to compile.
    """
    signature = (numba.int64,) * function.__code__.co_argcount
    compiled: list[Any] = []

    def address() -> int:
        if not compiled:
            _compile_into(compiled, function, signature, by_address=True)
        return int(compiled[0].address)

    return address


class _Abandoning(numba.core.event.Listener):  # type: ignore[misc]
    """Once it is `asked`, it ends its thread's compiling before the next of Numba's passes."""

    asked, thread = False, 0

    def on_start(self, event: Any) -> None:
        if self.asked and threading.get_ident() == self.thread:
            raise KeyboardInterrupt

    def on_end(self, event: Any) -> None:
        pass


def _compile_into(compiled: list[Any], *what: Any, **options: Any) -> None:
    """Ctrl-C within LLVM's bindings would crash the process, then or later."""
    abandoning = _Abandoning()

    def once() -> None:
        abandoning.thread = threading.get_ident()
        with _COMPILING, numba.core.event.install_listener("numba:run_pass", abandoning):
            compiled[:] = compiled or [_compile(*what, **options)]

    try:
        uninterrupted(once)
    finally:
        abandoning.asked = True


def _compile(
    function: Callable[..., Any],
    signature: tuple[Any, ...],
    by_address: bool = False,
    **options: Any,
) -> Any:
    archive = cache_folder() / "kernels" / f"{function.__name__}-{_key(function, signature)}.zip"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "numba")
        try:
            with zipfile.ZipFile(archive) as stored:
                stored.extractall(folder)
        except Exception:  # Missing or damaged, in any of the ways that zipfile knows.
            shutil.rmtree(folder, ignore_errors=True)
        if not (cached := _contents(folder)):
            _announce(function)
        config: Any = numba.config  # NUMBA_CACHE_DIR would move the user's own caches too.
        users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            make = numba.cfunc if by_address else numba.njit
            whole = numba.int64(*signature) if by_address else signature
            dispatcher: Any = make(whole, **_OPTIONS | options, cache=True)(function)
        finally:
            config.CACHE_DIR = users_folder
        if (compiled := _contents(folder)) != cached:
            with suppress(OSError, FileError):
                _store(compiled, archive)
    return dispatcher


def _announce(function: Callable[..., Any]) -> None:
    """Only to someone who is watching: a log or a pipe gets nothing."""
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        name = function.__module__.removeprefix("neurocomp").lstrip("._")
        print(
            f"neurocomp: compiling {name} for this machine, once only", file=sys.stderr, flush=True
        )


def _contents(folder: Path) -> dict[str, bytes]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _store(files: dict[str, bytes], archive: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    with writing(archive) as draft, zipfile.ZipFile(draft, "w") as stored:
        for name, content in files.items():
            stored.writestr(name, content)


def _key(function: Callable[..., Any], signature: tuple[Any, ...]) -> str:
    """Covers the kernel's whole package and its helpers' files, as Numba misses those."""
    source = Path(function.__code__.co_filename)
    host = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    facts = (sys.version, numba.__version__, host, signature, source, source.stat().st_mtime)
    digest = hashlib.sha256(repr(facts).encode())
    for module in sorted({*source.parent.glob("*.py"), *_files_used(function, set())}):
        digest.update(module.read_bytes())
    return digest.hexdigest()[:20]


def _files_used(function: Any, found: set[Path]) -> set[Path]:
    if (file := Path(function.__code__.co_filename)) not in found:
        found.add(file)
        for value in function.__globals__.values():
            if type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__"):
                _files_used(value.__wrapped__, found)
    return found
