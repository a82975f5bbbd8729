"""BrainChip's Akida 1.0, as its public documents describe it. See docs/chips.md."""
