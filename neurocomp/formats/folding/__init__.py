"""What the importers of layered models share: linear chains folded into edges, and neurons."""
