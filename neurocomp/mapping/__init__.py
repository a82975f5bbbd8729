"""From a `Circuit` to cores on a mesh."""
