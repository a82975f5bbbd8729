"""The one way in which users' files are opened and written."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from neurocomp.base.errors import BackendError, FileError, NeurocompError
from neurocomp.base.limits import MAX_TEXT_BYTES

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a parser raises on a bad file into an error that names the file."""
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
    except UnicodeDecodeError as error:
        raise FileError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
    except Exception as error:  # Parsers raise all sorts on damaged bytes.
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise FileError(f"{path}: it is damaged or of another kind ({cause})") from error


def require_text_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise FileError(f"it has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}")


def read_text(path: Path) -> str:
    require_text_size(path)
    return path.read_text(encoding="utf-8-sig")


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
