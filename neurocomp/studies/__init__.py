"""Questions that take several runs: compare, sweep, NeuroBench metrics and f-I curves."""
