"""Follows each number through a module's operations, to learn how it depends on the input."""
