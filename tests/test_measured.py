"""Our figures, ranges and fitted coefficients against what real chips took."""

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.chips import builtin_chips
from tests import measured


@pytest.mark.parametrize("chip", ["loihi1", "loihi2", "xylo_audio2", "akida"])
def test_every_measurement_lies_in_our_range(data, chip):
    measurements, checks = measured.checks(data)[chip]
    assert all(
        bool(own.run.cost.validated) == (chip in ("loihi1", "akida")) for own in measurements
    )
    for check in checks:
        low, high = measured.range_for(measurements[check.measurement], chip, check.figure)
        assert low < check.measured < high, check


def test_the_static_power_of_a_core_lies_in_the_range_of_real_time():
    ends = np.multiply(nc.load_chip("loihi1").errors["realtime_j"], 0.8)
    shares = [1.006 / 2, *(static / 11 for _, _, static, *_ in measured.QUARTZ.values())]
    assert ends[0] < min(shares) < max(shares) < ends[1]


def test_a_validated_range_comes_from_the_errors_and_spans_under_six(data):
    validated = {chip.name: chip.errors for chip in builtin_chips() if chip.errors}
    assert validated.keys() == {"loihi1", "akida"}
    for name, errors in validated.items():
        assert errors == measured.ranges(measured.checks(data)[name][1])
        assert max(high / low for low, high in errors.values()) < 6


def test_each_workload_on_loihi_is_predicted_from_the_other(data):
    totals = [check for check in measured.checks(data)["loihi1"][1] if check.figure == "system_j"]
    assert len(totals) == 6
    assert totals[0].measured == pytest.approx(363e-6, rel=0.01)
    assert all(1 / 1.5 < check.left_out / check.measured < 1.5 for check in totals)


def test_each_neuron_of_the_stand_in_for_quartz_fires_once():
    for own in measured.quartz():
        assert own.run.counts.spikes == own.run.program.summary()["neurons"] == 5558


def test_each_model_on_akida_is_predicted_by_the_other_four(data):
    checks = [check for check in measured.checks(data)["akida"][1] if check.figure == "dynamic_j"]
    assert len(checks) == 11
    assert max(abs(check.left_out / check.measured - 1) for check in checks) < 0.2


def test_the_chips_files_hold_what_fit_costs_finds(data):
    loihi1 = measured.fit_loihi1(measured.checks(data)["loihi1"][0])
    assert loihi1.processor == nc.load_chip("loihi1").processor
    assert measured.fit_akida(measured.akida(data).values()).prices == nc.load_chip("akida").prices
    found, written = (
        dict(chip.energy["pilotnet_fit"])
        for chip in (measured.fit_loihi2(data), nc.load_chip("loihi2"))
    )
    assert found == pytest.approx(written, rel=0.005)
