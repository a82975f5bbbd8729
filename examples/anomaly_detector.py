"""An always-on detector on a vibration sensor. A delta code makes a quiet input cheap."""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

WINDOW, FAULT = 100, slice(2300, 2450)


def sensor() -> np.ndarray:
    """A machine that rests, runs, rattles for a moment, and rests again; in steps of 1 ms."""
    time = np.arange(4000)
    signal = 0.5 * np.sin(time / 8) * np.interp(time, [800, 1000, 3000, 3200], [0, 1, 1, 0])
    signal[FAULT] += 0.3 * np.sin(time[FAULT] * 1.1)
    return signal + np.random.default_rng(0).normal(0, 0.005, len(time))


def main() -> None:
    net = nx.DiGraph()
    net.add_node("change", model="input", size=2)
    net.add_node("speed", size=32, tau_mem=5.0, v_th=np.linspace(0.5, 2, 32))
    net.add_node("alarm", tau_mem=20.0)
    net.add_edge("change", "speed", weight=0.1)
    net.add_edge("speed", "alarm", weight=0.02)
    signal = sensor()
    spikes = nc.coding.Delta(0.04).encode(signal)
    session = nc.compile(net, calibration=spikes).start()

    alarms, spent = [], [0.0]
    for window in np.split(spikes, len(spikes) // WINDOW):
        alarms.append(session.run(window).output[:, 0])
        spent.append(session.cost.dynamic_j)
    raised, power = np.flatnonzero(np.concatenate(alarms)), np.diff(spent) / (WINDOW / 1000) * 1e6
    assert FAULT.start < raised.min() < raised.max() < FAULT.stop + 20, (
        "only the fault raises the alarm"
    )
    assert power[:8].max() < 0.5 * power[10:30].min(), "rest is cheap"

    _, (top, bottom) = pyplot.subplots(2, figsize=(9, 4.5), sharex=True, layout="constrained")
    top.plot(signal, linewidth=0.6)
    top.plot(raised, np.ones(len(raised)), "v", color="C3", label="alarm")
    top.set(ylabel="sensor")
    top.legend(loc="upper left")
    bottom.stairs(power, np.arange(len(power) + 1) * WINDOW, fill=True)
    bottom.set(xlabel="time (ms)", ylabel="estimated dynamic\npower (µW)")
    pyplot.savefig("anomaly_detector.png")
    print(session.cost)


if __name__ == "__main__":
    main()
