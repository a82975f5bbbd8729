"""Copied into an export and run beside Lava: lava_loop.py STEPS MESSAGE_BITS VARIABLE

It runs the steps twice, and times the second half. Lava sums binary and graded spikes by
different code, so both are tried.
"""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    from network import Network, read_description

    # isort: split
    import numpy as np
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg

    folder, steps, variable = Path(__file__).parent, int(sys.argv[1]), sys.argv[3]
    description, config = read_description(folder), Loihi2SimCfg(select_tag="fixed_pt")
    description["processes"][-1]["arguments"]["num_message_bits"] = int(sys.argv[2])
    network = Network(description, dict(np.load(folder / "feeds.npz")), range(1), 2 * steps)
    watched = next(process for process in network.processes if hasattr(process, variable))
    watched.run(RunSteps(steps), config)
    start = time.perf_counter()
    watched.run(RunSteps(steps), config)
    seconds = (time.perf_counter() - start) / steps
    print(json.dumps([seconds, getattr(watched, variable).get().tolist()]))
    watched.stop()
