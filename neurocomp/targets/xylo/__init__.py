"""SynSense's Xylo. docs/chips.md describes it."""
