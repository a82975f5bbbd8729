// One sample's spikes and traces. The three charts share their span of time.
const MOST_DOTS = 5000,
  RASTER_COLUMNS = 300,
  RASTER_ROWS = 150,
  MOST_NAMED_ROWS = 24;
let times = null,
  rows = null,
  zoomed = null;
const closeup = () => data.closeups[selected.sample];
const isNarrow = () => document.body.clientWidth < 600;
const sideMargins = () => ({
  l: isNarrow() ? 84 : 150,
  r: isNarrow() ? 58 : 84,
  t: 30,
  b: 44,
  autoexpand: false,
});
const timeAxis = () => ({
  title: { text: "time (ms)" },
  range: times?.slice() ?? [-data.dt / 2, (closeup().steps - 0.5) * data.dt],
});

function shownPopulation() {
  if (selected.element !== null) return holding(data.populations, selected.element);
  const recorded = (own, at) => own.on_chip && (at in closeup().listed || at in closeup().traces);
  return Math.max(data.populations.findIndex(recorded), 0);
}

function follow(ofRaster) {
  return (change) => {
    const span = (axis, old) =>
      change[`${axis}.autorange`]
        ? null
        : `${axis}.range[0]` in change
          ? [change[`${axis}.range[0]`], change[`${axis}.range[1]`]]
          : old;
    const next = [span("xaxis", times), ofRaster ? span("yaxis", rows) : rows];
    if (next[0] === times && next[1] === rows && !change["xaxis.autorange"]) return;
    [times, rows] = next;
    drawActivity();
  };
}

function drawOverview() {
  const { spiking, overview, bin, steps, sample } = closeup();
  const totals = overview.map((counts) => counts.reduce((a, b) => a + b, 0));
  const sum = (onChip) =>
    totals.reduce(
      (all, own, at) => all + own * (data.populations[spiking[at]].on_chip === onChip),
      0,
    );
  const missing = data.populations
    .filter(({ fires }, at) => fires && !spiking.includes(at))
    .map(({ name }) => name);
  byId("overview-note").textContent =
    (!spiking.length
      ? ""
      : `${missing.length ? "Each spike of these populations in" : "Every spike of"} sample ${sample} is counted here: ${whole(sum(true))} on the chip` +
        `${sum(false) ? ` and ${whole(sum(false))} from the host` : ""}, in bins of ${counted(bin, "step")}. `) +
    (steps < data.lengths[sample]
      ? `For its size, it stops after ${whole(steps)} of ${whole(data.lengths[sample])} steps. `
      : "") +
    (missing.length
      ? `Not recorded, and left out: ${missing.slice(0, MOST_LISTED).join(", ")}${missing.length > MOST_LISTED ? " and more" : ""}.`
      : "");
  const seconds = (at) => (Math.min(bin, steps - at * bin) * data.dt) / 1000,
    every = Math.ceil(spiking.length / 40);
  const named = indices(spiking.length).filter((at) => at % every === 0);
  const z = overview.map((counts, row) =>
    counts.map((count, at) =>
      count ? count / data.populations[spiking[row]].size / seconds(at) : null,
    ),
  );
  const rates = {
    type: "heatmap",
    x0: ((bin - 1) / 2) * data.dt,
    dx: bin * data.dt,
    ygap: every > 1 ? 0 : 2,
    z,
    zmin: 0,
    zmax: largest(z.map(largest)) || 1,
    customdata: overview,
    hoverongaps: false,
    colorscale: shades(),
    colorbar: colourBar("Hz"),
    hovertemplate: "%{customdata:,} spikes at %{x} ms: %{z:.3~r} Hz<extra></extra>",
  };
  chart(
    "overview-chart",
    spiking.length ? [rates] : [],
    74 + Math.max(22 * named.length, 100),
    {
      xaxis: timeAxis(),
      margin: sideMargins(),
      yaxis: {
        tickvals: named,
        ticktext: named.map((at) =>
          asLabel(data.populations[spiking[at]].name, isNarrow() ? 10 : 18),
        ),
        range: [spiking.length - 0.5, -0.5],
        fixedrange: true,
        showgrid: false,
      },
    },
    {
      relayout: follow(false),
      click: ({ points: [point] }) =>
        select({ element: data.populations[closeup().spiking[point.y]].start, isNeuron: false }),
    },
  );
}

function spikesInView(packed, size, [from, to], [low, high]) {
  const found = { x: [], y: [], counts: [] };
  let cell = 0;
  packed?.gaps.forEach((gap, at) => {
    cell += gap;
    const time = Math.floor(cell / size) * data.dt,
      neuron = cell % size;
    if (time < from || time > to || neuron < low || neuron > high) return;
    found.x.push(time);
    found.y.push(neuron);
    found.counts.push(packed.counts?.[at] ?? 1);
  });
  return found;
}

function drawRaster(at) {
  const { name, size, start, fires } = data.populations[at],
    own = closeup().listed[at];
  byId("raster-note").textContent = fires
    ? `The spikes of ${name} were not recorded.`
    : `${name} sends no spikes.`;
  if (!own) return chart("raster-chart", []);
  const [low, high] = rows ?? [-0.5, size - 0.5],
    xaxis = timeAxis(),
    [from, to] = xaxis.range;
  const [chip, real] = [own.chip, own.float].map((packed) =>
    spikesInView(packed, size, xaxis.range, [low, high]),
  );
  const isDense = chip.x.length > MOST_DOTS,
    dot = chip.x.length > 1000 ? 4 : 7;
  const dots = ({ x, y, counts }, title, tint, scale) => ({
    x,
    y,
    name: title,
    mode: "markers",
    marker: { color: colour(tint), size: dot * scale },
    hoverinfo: "text",
    hovertext: y.map(
      (neuron, n) =>
        `${asText(neuronName(start + neuron))} at ${Number(x[n].toPrecision(9))} ms${counts[n] > 1 ? `, ${counts[n]} spikes` : ""}`,
    ),
  });
  const binsOf = (first, last, unit, most) => {
    const [begin, width] = [
      (Math.ceil(first / unit) - 0.5) * unit,
      Math.ceil((last - first) / unit / most) * unit,
    ];
    return { start: begin, end: last + width, size: width };
  };
  const density = () => ({
    type: "histogram2d",
    x: chip.x,
    y: chip.y,
    z: chip.counts,
    histfunc: "sum",
    xbins: binsOf(from, to, data.dt, RASTER_COLUMNS),
    ybins: binsOf(low, high, own.stride, RASTER_ROWS),
    colorscale: shades(),
    colorbar: colourBar("spikes"),
    hovertemplate: "%{z} spikes at %{x} ms<extra></extra>",
  });
  const withFloat = own.float && real.x.length <= 2 * MOST_DOTS;
  const traces = isDense
    ? [density()]
    : [dots(chip, "chip", "chip", 1), ...(withFloat ? [dots(real, "float", "float", 0.45)] : [])];
  const first = Math.max(Math.ceil(low), 0),
    count = Math.max(Math.min(Math.floor(high), size - 1) - first + 1, 0);
  const every = Math.ceil(count / (count > MOST_NAMED_ROWS ? 12 : MOST_NAMED_ROWS)) || 1;
  const ticks = indices(Math.ceil(count / every))
    .map((n) => first + n * every)
    .filter((neuron) => every > 1 || neuron % own.stride === 0);
  const isLeftOut = selected.isNeuron && (selected.element - start) % own.stride > 0;
  chart(
    "raster-chart",
    traces,
    size < 12 ? 130 + 20 * size : 440,
    {
      xaxis,
      margin: sideMargins(),
      showlegend: !isDense,
      yaxis: {
        range: [low, high],
        tickvals: ticks,
        ticktext: ticks.map((neuron) => asLabel(neuronName(start + neuron), isNarrow() ? 10 : 18)),
      },
    },
    {
      relayout: follow(true),
      click: ({ points: [point] }) =>
        point.data.type !== "histogram2d" &&
        select({ element: data.populations[shownPopulation()].start + point.y, isNeuron: true }),
    },
  );
  byId("raster-note").textContent =
    `${name}: ${counted(
      chip.counts.reduce((a, b) => a + b, 0),
      "spike",
    )} in view. ` +
    (own.stride > 1
      ? `For the page's size, these are of one neuron in every ${whole(own.stride)}. `
      : "") +
    (isLeftOut ? `${neuronName(selected.element)} is not among them. ` : "") +
    (own.until < closeup().steps
      ? `For the page's size, they stop after step ${whole(own.until)}. `
      : "") +
    (isDense ? `Zoom in to see single spikes${own.float ? ", and the float network's" : ""}.` : "");
}

function drawTrace(at) {
  const { start, size } = data.populations[at],
    own = closeup().traces[at];
  byId("neuron").parentElement.hidden = !own;
  byId("trace-note").textContent = "";
  if (!own) return chart("trace-chart", []);
  const wanted = own.neurons.indexOf(selected.element - start),
    row = Math.max(wanted, 0);
  setOptions(
    "neuron",
    own.neurons.map((neuron) => [start + neuron, neuronName(start + neuron)]),
    start + own.neurons[row],
  );
  byId("trace-note").textContent =
    (selected.isNeuron && wanted < 0
      ? `The page has no trace of ${neuronName(selected.element)}. `
      : "") +
    (own.neurons.length < size
      ? `The page holds the traces of ${whole(own.neurons.length)} of ${whole(size)} neurons. `
      : "") +
    (own.bin > 1
      ? `Each ${whole(own.bin)} steps are drawn as their lowest and highest value.`
      : "");
  const lines = ["chip", "float"]
    .filter((name) => own[name])
    .map((name) => ({
      y: own[name][row],
      dx: data.dt * (own.bin > 1 ? own.bin / 2 : 1),
      name,
      mode: "lines",
      line: { color: colour(name), width: name === "chip" ? 2.5 : 1 },
      opacity: name === "chip" ? 1 : 0.6,
    }));
  chart(
    "trace-chart",
    lines,
    240,
    {
      xaxis: timeAxis(),
      margin: sideMargins(),
      showlegend: true,
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("card") },
      yaxis: { title: { text: asText(own.variable) }, fixedrange: true },
    },
    { relayout: follow(false) },
  );
}

function drawActivity() {
  const at = shownPopulation(),
    { start, size } = data.populations[at];
  if (zoomed?.sample !== selected.sample) times = null;
  if (zoomed?.at !== at) rows = null;
  const neuron = selected.element - start;
  if (
    selected.isNeuron &&
    zoomed?.element !== selected.element &&
    size > MOST_NAMED_ROWS &&
    !(rows && rows[0] < neuron && neuron < rows[1])
  )
    rows = [Math.max(neuron - 10, 0) - 0.5, Math.min(neuron + 10, size - 1) + 0.5];
  zoomed = { at, ...selected };
  [byId("sample").value, byId("population").value] = [selected.sample, at];
  drawOverview();
  drawRaster(at);
  drawTrace(at);
}

function startActivity() {
  const [samples, verdicts] = [
    column("samples", "sample").values,
    column("samples", "verdict")?.values,
  ];
  const title = (sample) =>
    String(sample) +
    (verdicts?.[samples.indexOf(sample)] ? ` (${verdicts[samples.indexOf(sample)]})` : "");
  setOptions(
    "sample",
    data.closeups.map(({ sample }, at) => [at, title(sample)]),
    0,
  );
  setOptions(
    "population",
    data.populations.map(({ name }, at) => [at, name]),
    0,
  );
  byId("sample").onchange = ({ target }) => select({ sample: Number(target.value) });
  byId("population").onchange = ({ target }) =>
    select({ element: data.populations[target.value].start, isNeuron: false });
  byId("neuron").onchange = ({ target }) =>
    select({ element: Number(target.value), isNeuron: true });
  return drawActivity;
}
