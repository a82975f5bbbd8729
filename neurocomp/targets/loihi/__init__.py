"""Intel's Loihi 1 and 2, as Lava computes them."""
