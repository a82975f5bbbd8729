"""Families of chips, each with an arithmetic of its own."""
