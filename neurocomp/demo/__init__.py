"""The demo's digit classifier, made by examples/train_digits.py, and the digits held out from it.

The digits are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak,
UCI Machine Learning Repository, 1998 (CC BY 4.0), as scikit-learn ships them.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.coding import Rate
from neurocomp.formats.node_link import read_npz
from neurocomp.frontend.graph import Graph

FOLDER = Path(__file__).parent
CODE = Rate(steps=24, high=16, peak=0.5)
DESCRIPTION = (
    "A spiking classifier of 8 × 8 handwritten digits, on digits that it was not trained on.\n"
    "Data: Alpaydin and Kaynak, UCI Machine Learning Repository (CC BY 4.0)."
)


def classifier() -> Graph:
    return read_npz(FOLDER / "classifier.npz")


def test_set() -> tuple[Array, Array]:
    """Spikes of shape (samples, steps, 64), and labels."""
    with np.load(FOLDER / "digits.npz") as digits:
        return CODE.encode(digits["images"], batched=True), digits["labels"]
