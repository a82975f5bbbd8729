// The network's chart, the panel about the selected part, and finding a node by its name.
const MOST_LABELLED = 60,
  MOST_ARROWS = 200,
  MOST_LISTED = 40;
const selectedPart = () =>
  selected.element === null ? null : holding(data.network.parts, selected.element);

function listed(title, items) {
  const rest = items.length > MOST_LISTED ? [`and ${whole(items.length - MOST_LISTED)} more`] : [];
  const parts = [...items.slice(0, MOST_LISTED), ...rest].flatMap((item, at) =>
    at ? [", ", item] : [item],
  );
  return items.length ? make("p", {}, make("strong", {}, `${title} `), ...parts) : "";
}

function partLink(part, note) {
  const { name, start } = data.network.parts[part];
  return make(
    "span",
    {},
    link(name, "network", { element: start, isNeuron: false }),
    note ? ` (${note})` : "",
  );
}

// Each edge bends a little, so that neither a way back nor one past a layer hides another.
function edgeTrace(edges, points, tint, opacity) {
  const corners = edges.flatMap(([source, target]) => {
    const [[x0, y0], [x1, y1]] = [points[source], points[target]];
    const bend = !data.network.layered
      ? 0.06
      : y1 - y0 === -1
        ? 0
        : 0.3 / Math.hypot(x1 - x0, y1 - y0);
    return [
      [x0, y0],
      [(x0 + x1) / 2 + bend * (y1 - y0), (y0 + y1) / 2 - bend * (x1 - x0)],
      [x1, y1],
      [null, null],
    ];
  });
  return {
    x: corners.map(([x]) => x),
    y: corners.map(([, y]) => y),
    mode: edges.length > MOST_ARROWS ? "lines" : "lines+markers",
    line: { color: tint, width: 1, shape: "spline" },
    marker: {
      symbol: "arrow",
      angleref: "previous",
      color: tint,
      size: corners.map((_, at) => (at % 4 === 1) * 9),
    },
    opacity,
    hoverinfo: "skip",
  };
}

function drawNetwork() {
  const { parts, places, layered, edges } = data.network,
    chosen = selectedPart();
  const points = layered ? places.map(([depth, across]) => [across, -depth]) : places;
  const between = edges.filter(([source, target]) => source !== target);
  const own = between.filter(([source, target]) => source === chosen || target === chosen);
  const looped = new Set(
    edges.filter(([source, target]) => source === target).map(([source]) => source),
  );
  const near = new Set([chosen, ...own.flatMap(([source, target]) => [source, target])]);
  const onCore = new Set(
    data.mesh?.held.filter(([core]) => core === selected.core).map(([, part]) => part),
  );
  const hasChosenCore = selected.core !== null && data.mesh.sites.length > 1;
  const reach = largest(points.map(([x]) => Math.abs(x))),
    depth = largest(points.map(([, y]) => -y));
  const width = byId("network-chart").clientWidth,
    few = parts.length <= MOST_LABELLED || layered;
  const letters = layered
    ? 2 * Math.floor((reach ? width / (2 * reach + 1.5) : 0.7 * width) / 16)
    : 20;
  // In a crowd, a name stands only where it would cover no other.
  const taken = chosen === null ? [] : [points[chosen]];
  const isFree = ([x, y]) =>
    taken.every(([u, v]) => Math.abs(x - u) * width > 130 || Math.abs(y - v) * width > 44);
  const isNamed = (at) =>
    few ||
    at === chosen ||
    ((chosen === null || near.has(at)) && isFree(points[at]) && taken.push(points[at]));
  const nodes = {
    x: points.map(([x]) => x),
    y: points.map(([, y]) => y),
    mode: "markers+text",
    text: parts.map(({ name }, at) =>
      isNamed(at) ? asLabel(name, letters) + (looped.has(at) ? " ↻" : "") : "",
    ),
    textposition: layered && !reach ? "middle right" : "top center",
    textfont: { shadow: `0 0 3px ${colour("paper")}, 0 0 2px ${colour("paper")}` },
    cliponaxis: false,
    hovertext: parts.map(
      ({ name, size, population }) =>
        `${asText(name)}<br>${whole(size)} × ${asText(data.populations[population].model)}`,
    ),
    hoverinfo: "text",
    marker: {
      size: parts.map(({ size }) => (few ? 11 : 7) + 2 * Math.log10(size)),
      color: parts.map(({ population }, at) =>
        colour(at === chosen ? "float" : data.populations[population].on_chip ? "chip" : "muted"),
      ),
      line: {
        color: colour("ink"),
        width: parts.map((_, at) => 2 * (onCore.has(at) && hasChosenCore)),
      },
      opacity: 1,
    },
  };
  const faint = Math.min(1, 8 / Math.sqrt(between.length));
  const traces = [
    edgeTrace(between, points, colour("muted"), faint),
    edgeTrace(own, points, colour("float"), 1),
    nodes,
  ];
  const across = reach ? [-reach - 0.75, reach + 0.75] : [-0.6, 2.4];
  chart(
    "network-chart",
    traces,
    layered
      ? Math.min(70 + depth * (depth <= 12 ? 56 : isPrinting() ? 22 : 28), 8000)
      : Math.min(width, 620),
    {
      xaxis: { visible: false, ...(layered && { range: across }) },
      yaxis: { visible: false, ...(layered && { range: [-depth - 0.4, 0.5] }) },
      margin: layered ? { l: 8, r: 8, t: 8, b: 8 } : { l: 30, r: 30, t: 30, b: 8 },
      uirevision: "kept",
    },
    {
      click: ({ points: [point] }) =>
        select({ element: parts[point.pointIndex].start, isNeuron: false }),
    },
  );
  drawPartPanel(chosen);
}

function drawPartPanel(chosen) {
  if (chosen === null)
    return byId("part-panel").replaceChildren(
      make(
        "p",
        { className: "note" },
        "Select a node to see its connections, its cores and its activity.",
      ),
    );
  const { name, size, population } = data.network.parts[chosen],
    { model, on_chip } = data.populations[population];
  const joined = (end, other) =>
    data.network.edges
      .filter((edge) => edge[end] === chosen)
      .map((edge) => partLink(edge[other], whole(edge[2])));
  const cores = data.mesh?.held.filter(([, part]) => part === chosen) ?? [];
  byId("part-panel").replaceChildren(
    make("h3", {}, name),
    make(
      "p",
      {},
      `${whole(size)} × ${model}, on the ${on_chip ? "chip" : "host"}. `,
      link("Show its activity", "activity", {}),
    ),
    listed("Synapses from", joined(1, 0)),
    listed("Synapses to", joined(0, 1)),
    listed(
      "On cores",
      cores.map(([core]) => link(String(core), "chip", { core })),
    ),
  );
}

function startNetwork() {
  const sheet = data.sheets.nodes ? "nodes" : "populations";
  const names = column(sheet, "name").values,
    starts = data.sheets[sheet].targets;
  const plain = (name) => name.toLowerCase().replaceAll(" ", "");
  byId("find").oninput = ({ target: { value } }) => {
    const matching = names.filter((name) => name.toLowerCase().includes(value.toLowerCase()));
    byId("names").replaceChildren(
      ...matching.slice(0, MOST_LISTED).map((name) => make("option", { value: name })),
    );
  };
  byId("find").onchange = ({ target: { value } }) => {
    const [, name, index] = (!names.includes(value) && value.match(/^(.*)\[(\d+)\]$/)) || [
      null,
      value,
    ];
    const at = names.includes(name)
      ? names.indexOf(name)
      : names.findIndex((own) => plain(own) === plain(name));
    const size = column(sheet, "size")?.values[at] ?? 1,
      exists = at >= 0 && Number(index ?? 0) < size;
    byId("found").textContent = exists || !value ? "" : "There is none of that name.";
    if (exists)
      select({
        element: starts[at] + Number(index ?? 0),
        isNeuron: index !== undefined || size === 1,
      });
  };
  return drawNetwork;
}
