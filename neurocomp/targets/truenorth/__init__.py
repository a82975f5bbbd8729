"""IBM's TrueNorth. docs/chips.md describes it."""
