"""The one way in which users' files are opened and written."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from neurocomp.base.errors import BackendError, FileError, NeurocompError
from neurocomp.base.limits import MAX_NESTING, MAX_TEXT_BYTES

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Puts the file's name before the problems found in it. Other exceptions are bugs, and pass."""
    if not path.is_file():
        raise FileError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if not path.stat().st_size:
        raise FileError(f"{path}: the file is empty")
    try:
        yield
    except BackendError:
        raise
    except NeurocompError as error:
        raise FileError(*(f"{path}: {problem}" for problem in error.problems)) from error


@contextmanager
def parsing() -> Iterator[None]:
    """Blames the file for whatever a library raises on it. Keep our own code out of the block."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise FileError("it is not UTF-8 text; save it as UTF-8") from error
    except PermissionError as error:
        raise FileError(f"cannot read it ({error.strerror})") from error
    except Exception as error:  # Parsers raise all sorts on damaged bytes.
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise FileError(f"it is damaged or of another kind ({cause})") from error


def parse_in_child(script: Path, path: Path, library: str, *arguments: object) -> None:
    """Runs `script path *arguments`, for a library that can crash or hang on a damaged file.

    The script refuses a file by writing the cause to stdout and exiting with status 3.
    """
    seconds = 15 + path.stat().st_size / 5e6
    command = [sys.executable, *map(str, (script, path, *arguments))]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise FileError(
            f"it is damaged: {library} was still reading it after {seconds:.0f} s"
        ) from None
    if done.returncode == 1:  # An exception that the script did not put down to the file.
        raise RuntimeError(f"{script.name} failed:\n{done.stderr}")
    if done.returncode:
        cause = done.stdout.strip() if done.returncode == 3 else ""
        raise FileError(cause or f"it is damaged: {library} crashed on it")


def require_text_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise FileError(f"it has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}")


def read_text(path: Path) -> str:
    require_text_size(path)
    with parsing():
        return path.read_text(encoding="utf-8-sig")


def parse_json(text: str | bytes) -> Any:
    """JSON that is shallow enough for the readers, which recurse into it."""
    with parsing():
        parsed = json.loads(text, object_pairs_hook=_each_key_once)
    level: list[Any] = [[parsed]]
    for _ in range(MAX_NESTING):
        inner = (own.values() if isinstance(own, dict) else own for own in level)
        level = [x for own in inner for x in own if isinstance(x, (dict, list))]
        if not level:
            return parsed
    raise FileError(f"its values are nested more than {MAX_NESTING} deep")


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {twice!r} twice")
    return found


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which replaces `path` only once it is complete."""
    destination = path.resolve()
    draft = destination.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        if destination.exists() and not destination.is_file():
            raise FileError(f"{path}: cannot write it, as it is not a regular file")
        yield draft
        if destination.exists():
            draft.chmod(destination.stat().st_mode)
        draft.replace(destination)
    except OSError as error:
        raise FileError(f"{path}: cannot write it ({error.strerror or error})") from error
    finally:
        if draft.exists():
            draft.unlink()
