"""The contract: each population stays within a tolerance of float, or the user is told why."""
