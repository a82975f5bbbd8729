"""Finds Lava, or installs it into a private folder that leaves the user's packages alone."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import platformdirs

from neurocomp.base.errors import BackendError, Lines

# Lava is pure Python. Its pins of Python, NumPy and NetworkX are tighter than it needs.
_PACKAGES = ("lava-nc==0.10.0", "asteval>=0.9.31,<0.10")
_MISSING = "Lava is not installed; run: neurocomp setup-lava"


def private_folder() -> Path:
    home = os.environ.get("NEUROCOMP_HOME") or platformdirs.user_data_dir("neurocomp")
    return Path(home).absolute() / "lava-0.10.0"


def install() -> Path:
    """Does nothing if Lava is there already."""
    folder = private_folder()
    if (folder / "lava").is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            python, draft = sys.executable, Path(scratch, "packages")
            if importlib.util.find_spec("pip") is None:  # As in environments made by uv.
                venv.create(Path(scratch, "venv"), with_pip=True)
                python = str(Path(scratch, "venv", "bin", "python"))
            options = ["--no-deps", "--ignore-requires-python", "--no-user", "--target", str(draft)]
            subprocess.run(
                [python, "-m", "pip", "install", *options, *_PACKAGES],
                capture_output=True,
                text=True,
                check=True,
            )
            shutil.rmtree(draft / "tests")  # Lava's own, which would shadow the user's.
            if not (folder / "lava").is_dir():
                draft.replace(folder)
    except subprocess.CalledProcessError as error:
        raise BackendError(
            Lines.of(["pip could not install Lava:", *(error.stderr or "")[-1500:].splitlines()])
        ) from error
    except OSError as error:
        raise BackendError(
            f"cannot write to {folder} ({error}); NEUROCOMP_HOME names another place"
        ) from error
    return folder


def lava_python() -> tuple[str, dict[str, str]]:
    """An interpreter that can import Lava, and the environment to run it in."""
    if sys.platform == "win32":
        raise BackendError("the Lava backend needs process groups; on Windows, use WSL or export")
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONSAFEPATH", None)
    if own := os.environ.get("NEUROCOMP_LAVA_PYTHON"):
        if shutil.which(own) is None:
            raise BackendError(
                f"NEUROCOMP_LAVA_PYTHON is {own!r}, which is no program; unset it and run: "
                "neurocomp setup-lava"
            )
        return own, environment
    if (private_folder() / "lava").is_dir():
        paths = [str(private_folder()), *filter(None, [environment.get("PYTHONPATH")])]
        return sys.executable, environment | {"PYTHONPATH": os.pathsep.join(paths)}
    if not _is_importable():
        raise BackendError(_MISSING)
    return sys.executable, environment


def _is_importable() -> bool:
    """lava-dl alone also makes a package named `lava`."""
    return all(importlib.util.find_spec(name) for name in ("lava", "lava.magma"))


def enable() -> None:
    """Makes `import lava` work in this interpreter, to build a network for `from_lava`."""
    if not _is_importable():
        if not (private_folder() / "lava").is_dir():
            raise BackendError(_MISSING)
        sys.path.append(str(private_folder()))
    importlib.import_module("neurocomp_lava.standalone.lava_compat")
