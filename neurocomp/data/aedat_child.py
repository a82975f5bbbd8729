"""Run as a script: copies the events of an AEDAT 4 file into an `.npz`, or exits with the cause.

aedat_child.py SOURCE DESTINATION
"""

import importlib
import sys

import numpy as np

_REFUSED = 3  # Python itself exits with 1 on a bug.


def main(source: str, destination: str) -> None:
    faery = importlib.import_module("faery")
    try:
        stream = faery.events_stream_from_file(source)
        sensor, packets = stream.dimensions(), list(stream)
    except BaseException as error:  # Rust's failures are no Exception.
        print(f"it is damaged or not AEDAT 4 ({str(error)[:200]})")
        sys.exit(_REFUSED)
    events = np.concatenate([np.zeros(0, faery.EVENTS_DTYPE), *packets])
    np.savez(
        destination, sensor=sensor, x=events["x"], y=events["y"], t=events["t"], on=events["on"]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
