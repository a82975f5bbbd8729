"""The table of measurements in docs/energy.md: python -m benchmarks.costs"""

from collections.abc import Iterator

from benchmarks.common import DATA, publish
from neurocomp.base.units import si_of
from tests import measured

NAMES = {
    "dynamic_j": "cores, dynamic",
    "energy_j": "cores",
    "system_j": "system",
    "latency_s": "cores' time",
    "system_latency_s": "system's time",
}
# Which figures rest on a coefficient that came from these same measurements.
FITTED = {
    "loihi1": {"system_j": "input time", "system_latency_s": "input time"},
    "loihi2": {"dynamic_j": "yes", "system_j": "yes", "latency_s": "event time"},
    "xylo_audio2": {"energy_j": "power"},
    "akida": {"energy_j": "yes", "latency_s": "yes"},
}


def rows() -> Iterator[list[str]]:
    names = {
        "loihi1": ["Sequential MNIST", *(f"Quartz, {steps} steps" for steps in measured.QUARTZ)],
        "loihi2": ["PilotNet"],
        "xylo_audio2": ["Braille"],
        "akida": [f"{model}, {mapping}" for model, mapping in measured.akida(DATA)],
    }
    for chip, (measurements, checks) in measured.checks(DATA).items():
        named = -1
        for check in checks:
            if check.figure == "dynamic_j" and check.workload not in (
                "Sequential MNIST",
                "PilotNet",
            ):
                continue
            each = measured.PILOTNET_INFERENCES if chip == "loihi2" else 1
            low, high = measured.range_for(measurements[check.measurement], chip, check.figure)
            assert low <= check.measured <= high, check
            fitted = FITTED[chip].get(check.figure)
            left_out = (
                f"{check.left_out / check.measured - 1:+.0%}" if check.left_out else "no other"
            )
            yield [
                f"`{chip}`: {names[chip][check.measurement]}" * (named != check.measurement),
                NAMES[check.figure].replace("cores' ", "").replace("cores", "energy")
                if chip in ("akida", "xylo_audio2")
                else NAMES[check.figure],
                si_of(check.figure, check.measured / each),
                si_of(check.figure, check.fitted / each),
                " to ".join(si_of(check.figure, end / each) for end in (low, high)),
                f"{check.fitted / check.measured - 1:+.0%}",
                fitted or "no",
                left_out if fitted else "",
            ]
            named = check.measurement


if __name__ == "__main__":
    header = [
        "Run",
        "Figure",
        "Measured",
        "Ours",
        "Our range",
        "Error",
        "Fitted",
        "Error, left out",
    ]
    publish("energy.md", "silicon", header, list(rows()))
