"""The Lava backend. Importing it never imports Lava, which runs in child processes only."""

from neurocomp_lava.backend import run, start
from neurocomp_lava.installation import enable, install
from neurocomp_lava.reader import from_lava

__all__ = ["enable", "from_lava", "install", "run", "start"]
