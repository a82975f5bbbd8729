import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# One thread each, as pytest-xdist already uses every core.
os.environ |= {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NEUROCOMP_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NEUROCOMP_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set NEUROCOMP_REFERENCE_DATA to its folder")
    return folder
