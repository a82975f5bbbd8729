"""A compiled program and a finished run, as plain data. Nothing here runs anything."""
