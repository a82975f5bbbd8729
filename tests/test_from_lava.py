"""`from_lava` against real Lava. The checks are in lava_by_hand.py, which runs as a child."""

from pathlib import Path

import pytest

from tests.test_lava import child

pytestmark = pytest.mark.lava


def check(*arguments):
    child("-m", "tests.lava_by_hand", *arguments, cwd=Path(__file__).parents[1])


def test_the_recorded_cases(data):
    check("recorded_cases", data)


@pytest.mark.parametrize("name", ["convolutions_and_ports", "floating_lifs", "floating_on_a_chip"])
def test_gives_lavas_spikes(name):
    check(name)


@pytest.mark.parametrize("tag", ["fixed_pt", "floating_pt"])
@pytest.mark.parametrize("name", ["sigma_delta", "hierarchy", "other_neurons"])
def test_gives_lavas_output_under_either_tag(name, tag):
    check(name, tag)


@pytest.mark.parametrize("kind", ["stdp", "rewarded"])
def test_learns_lavas_weights(kind):
    check("learning", kind)


def test_reads_the_processes_within_one_that_has_no_ports():
    check("without_ports")


@pytest.mark.parametrize("name", ["tags", "models_and_their_tags", "refusals"])
def test_asks_or_refuses(name):
    check(name)
