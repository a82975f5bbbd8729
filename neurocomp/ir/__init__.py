"""The immutable forms that a network takes on its way to a chip."""
