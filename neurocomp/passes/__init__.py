"""The steps from a `Network` to a checked mapping; `pipeline.py` lists them."""
