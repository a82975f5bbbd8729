"""Where the reference data is, and how a figure gets into the docs."""

import importlib.util
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("NEUROCOMP_REFERENCE_DATA", ROOT.parent / "shared" / "data"))


def workloads() -> Any:
    """The reference networks, which lie beside the data."""
    spec = importlib.util.spec_from_file_location("workloads", DATA.parent / "workloads.py")
    if spec is None or spec.loader is None or not DATA.is_dir():
        sys.exit("the reference data is absent; set NEUROCOMP_REFERENCE_DATA to its folder")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def machine() -> str:
    info = Path("/proc/cpuinfo")
    processor, text = platform.machine(), info.read_text() if info.exists() else ""
    if named := re.search(r"model name\s*: (.*)", text):
        processor = f"{named[1]} {'with' if 'avx512f' in text else 'without'} AVX-512"
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def fastest(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The shortest of several runs after a warm-up, in seconds, and the result."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def publish(
    page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = ""
) -> None:
    """Prints a table, and puts it between its two marks in a page of the docs."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + f"\n\n{note}" * bool(
        note
    )
    print(table, flush=True)
    path, mark = ROOT / "docs" / page, f"<!-- {name} -->"
    before, _, after = path.read_text("utf-8").split(mark)
    path.write_text(f"{before}{mark}\n{table}\n{mark}{after}", "utf-8")
