"""The interactive page about a run: one file, which asks nothing of the network."""
