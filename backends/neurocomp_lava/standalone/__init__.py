"""Files that run beside Lava alone: an export is a copy of them, and imports no neurocomp."""
