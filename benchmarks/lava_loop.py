"""Copied into an export and run beside Lava: lava_loop.py STEPS MESSAGE_BITS

Lava sums binary and graded spikes by different code, so both are tried.
"""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    from network import Network, read_description

    # isort: split
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg

    steps, description = int(sys.argv[1]), read_description(Path(__file__).parent)
    description["processes"][1]["arguments"]["num_message_bits"] = int(sys.argv[2])
    neurons, config = (
        Network(description, {}, 1, steps).processes[0],
        Loihi2SimCfg(select_tag="fixed_pt"),
    )
    neurons.run(RunSteps(steps), config)
    start = time.perf_counter()
    neurons.run(RunSteps(steps), config)
    print(json.dumps([(time.perf_counter() - start) / steps, neurons.v.get().tolist()]))
    neurons.stop()
