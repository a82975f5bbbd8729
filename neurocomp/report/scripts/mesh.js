// The cores where they lie on the chip, and the panel about the selected one.
const TILE = 0.74,
  LINK_WIDTHS = 5,
  LEAST_NUMBERED_PX = 20;

function drawMesh() {
  const { sites, per_tile, links, held } = data.mesh,
    across = Math.ceil(Math.sqrt(per_tile));
  const measure = column("cores", byId("mesh-measure").value),
    side = TILE / across;
  const [wide, high] = [0, 1].map((axis) => largest(sites.map((site) => site[axis])) + 1);
  // Each tile is `across` cells and then a gap, which the links cross.
  const edgesOf = (tiles) =>
    indices(tiles * (across + 1)).map(
      (at) => Math.floor(at / (across + 1)) + (at % (across + 1)) * side,
    );
  const cells = sites.map(([x, y, place]) => [
    x * (across + 1) + (place % across),
    y * (across + 1) + Math.floor(place / across),
  ]);
  const [xs, ys] = [edgesOf(wide), edgesOf(high)];
  const grid = (valueOf) => {
    const rows = ys.slice(1).map(() => xs.slice(1).map(() => null));
    cells.forEach(([x, y], core) => (rows[y][x] = valueOf(core)));
    return rows;
  };
  const width = byId("mesh-chart").clientWidth,
    tilePx = Math.min((width - 90) / wide, 520 / high, 150);
  const most = measure.unit === "%" ? 100 : largest(measure.values) || 1;
  const squares = {
    type: "heatmap",
    x: xs,
    y: ys,
    z: grid((core) => measure.values[core]),
    zmin: 0,
    zmax: most,
    xgap: 1,
    ygap: 1,
    colorscale: shades(),
    hoverinfo: "skip",
    colorbar: colourBar("", { ticksuffix: measure.unit, exponentformat: "SI" }),
  };
  const shown = selected.core ?? data.mesh.busiest ?? 0;
  const part = selectedPart(),
    holds = new Set(held.filter(([, own]) => own === part).map(([core]) => core));
  const numbered = side * tilePx >= LEAST_NUMBERED_PX,
    marked = (core) => core === shown || holds.has(core);
  const labels = {
    x: cells.map(([x]) => xs[x] + side / 2),
    y: cells.map(([, y]) => ys[y] + side / 2),
    mode: numbered ? "markers+text" : "markers",
    text: sites.map((_, core) => String(core)),
    textfont: {
      size: 11,
      color: measure.values.map((value) => colour(value > most / 2 ? "paper" : "ink")),
    },
    hovertext: measure.values.map((value, core) => `core ${core}: ${written(value, measure.unit)}`),
    hoverinfo: "text",
    marker: {
      symbol: "square",
      size: side * tilePx - 2,
      color: "rgba(0,0,0,0)",
      line: {
        color: sites.map((_, core) => colour(core === shown ? "ink" : "float")),
        width: sites.map((_, core) => marked(core) * (numbered ? 3 : 1.5)),
      },
    },
  };
  const busiest = largest(links.map((own) => own[4]));
  const lines = indices(LINK_WIDTHS).map((rank) => {
    const own = links.filter((one) => Math.ceil((one[4] / busiest) * LINK_WIDTHS) === rank + 1);
    const ends = (axis) =>
      own.flatMap((one) =>
        [TILE / 2, 1 - TILE / 2]
          .map((along) => one[axis] + TILE / 2 + along * one[2 + axis] + 0.12 * one[3 - axis])
          .concat(null),
      );
    return {
      x: ends(0),
      y: ends(1),
      mode: "lines",
      line: { color: colour("muted"), width: (rank + 1) * Math.min(tilePx / 45, 2) },
      hoverinfo: "skip",
    };
  });
  chart(
    "mesh-chart",
    [squares, ...lines, labels],
    Math.max(high * tilePx, 150) + 38,
    {
      xaxis: { visible: false, range: [-0.1, Math.max(wide, (width - 90) / tilePx) - 0.1] },
      yaxis: { visible: false, range: [-0.1, Math.max(high, 150 / tilePx) - 0.1] },
      margin: { l: 0, r: 90, t: 30, b: 8, autoexpand: false },
      uirevision: width,
    },
    { click: ({ points: [point] }) => select({ core: point.pointIndex }) },
  );
  byId("mesh-note").textContent =
    `Each square is a core in use${numbered ? "" : "; point at one for its number"}. ` +
    (links.length
      ? `The bars between tiles are links; the thickest carries ${Number(busiest.toPrecision(3))} messages in a step. `
      : "") +
    (holds.size ? `Orange frames hold ${data.network.parts[part].name}.` : "");
  drawCorePanel(shown);
}

function drawCorePanel(core) {
  const { limits, held, busiest } = data.mesh;
  const share = ({ used, limit }) => used[core] / limit,
    [nearest] = [...limits].sort((a, b) => share(b) - share(a));
  const rows = limits
    .filter(share)
    .map((own) =>
      make(
        "tr",
        {},
        make("td", {}, own.name),
        make("td", { className: "number" }, `${whole(own.used[core])} of ${whole(own.limit)}`),
        make("td", {}, make("meter", { value: share(own) })),
      ),
    );
  const work = ["synaptic ops", "messages received"].map(
    (title) => `${whole(column("cores", title).values[core])} ${title}`,
  );
  const spread =
    column("cores", "neurons").values[core] > 1
      ? "try objective='latency', which spreads work over more cores, or "
      : "";
  byId("core-panel").replaceChildren(
    make("h3", {}, `Core ${core}${core === busiest ? ", the busiest" : ""}`),
    make("p", {}, `In the whole run it had ${work.join(" and ")}.`),
    make("table", {}, ...rows),
    core === busiest
      ? make(
          "p",
          {},
          make("strong", {}, "To make it faster, "),
          `${spread}train for fewer spikes into it.`,
        )
      : "",
    nearest?.relief
      ? make(
          "p",
          {},
          make("strong", {}, `Its nearest limit is ${nearest.name}. `),
          `To need less of it, ${nearest.relief}.`,
        )
      : "",
    listed(
      "It holds",
      held
        .filter(([own]) => own === core)
        .map(([, part, neurons]) =>
          partLink(part, data.network.parts[part].size > 1 && counted(neurons, "neuron")),
        ),
    ),
  );
}

function startMesh() {
  const measures = data.sheets.cores.columns.slice(1).filter(({ unit }) => unit !== null);
  setOptions(
    "mesh-measure",
    measures.map(({ title }) => [title, title]),
    (column("cores", "nearest limit used") ?? measures[0]).title,
  );
  byId("mesh-measure").onchange = drawMesh;
  return drawMesh;
}
