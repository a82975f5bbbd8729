"""What users call and hold: `compile`, `simulate`, `Program`, `Result` and `Session`."""
