"""From counts to energy and latency. Every figure here is an estimate."""
