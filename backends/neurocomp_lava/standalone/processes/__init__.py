"""Lava executes every file beside a Process class, so these have a folder of their own."""
