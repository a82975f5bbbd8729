"""From a `Network` to a `Circuit`: quantise, retime, and relay what is out of reach."""
