// The charts that no selection changes, and starting the page.
const MOST_BARS = 20;
const TERM_COLOURS = {
  neurons: "#3585c9",
  synapses: "#e8710a",
  routing: "#3d9970",
  learning: "#a765d1",
  static: "#8a94a0",
};

function drawEnergy() {
  const total = ({ energy }) => Object.values(energy).reduce((a, b) => a + b, 0);
  const costly = data.populations.filter(total).sort((a, b) => total(b) - total(a)),
    shown = costly.slice(0, MOST_BARS);
  byId("energy-note").textContent = !costly.length
    ? "This chip's energy is not publicly known."
    : "The cores' energy for one inference, by population." +
      (shown.length < costly.length
        ? ` These are the costliest ${shown.length} of ${whole(costly.length)}; the table of populations has all.`
        : "");
  const bars = Object.keys(shown[0]?.energy ?? {}).map((term) => ({
    type: "bar",
    orientation: "h",
    name: term,
    x: shown.map(({ energy }) => energy[term]),
    marker: { color: TERM_COLOURS[term] },
    hovertext: shown.map(
      ({ name, energy }) => `${asText(name)}, ${term}: ${written(energy[term], "J")}`,
    ),
    hoverinfo: "text",
  }));
  chart("energy-chart", bars, 100 + 26 * shown.length, {
    barmode: "stack",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    xaxis: { tickformat: "~s", ticksuffix: "J", nticks: 6 },
    yaxis: {
      tickvals: indices(shown.length),
      ticktext: shown.map(({ name }) => asLabel(name, 20)),
      autorange: "reversed",
    },
  });
}

function drawWeights() {
  const { times: x, weights, counts, means } = data.weights[byId("edge").value];
  if (x.length === 1) {
    const bars = { type: "bar", x: weights, y: counts.flat(), marker: { color: colour("chip") } };
    return chart("weights-chart", [bars], 260, {
      xaxis: { title: { text: "weight" } },
      yaxis: { title: { text: "synapses" } },
    });
  }
  chart(
    "weights-chart",
    [
      {
        type: "heatmap",
        x,
        y: weights,
        z: counts.map((row) => row.map((count) => count || null)),
        hoverongaps: false,
        colorscale: shades(),
        colorbar: colourBar("synapses"),
        hovertemplate: "%{z:,} synapses near %{y:.3~r} at %{x} ms<extra></extra>",
      },
      {
        x,
        y: means,
        mode: "lines+markers",
        marker: { size: 4 },
        line: { color: colour("float") },
        name: "mean",
      },
    ],
    340,
    { xaxis: { title: { text: "time (ms)" } }, yaxis: { title: { text: "weight" } } },
  );
}

async function start() {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
  data = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  views.push(startNetwork(), ...(data.mesh ? [startMesh()] : []), startActivity());
  const others = [
    drawEnergy,
    ...Object.entries(data.sheets).map(([name, sheet]) => startSheet(name, sheet)),
  ];
  if (data.weights.length) {
    setOptions(
      "edge",
      data.weights.map(({ edge }, at) => [at, edge]),
      0,
    );
    others.push((byId("edge").onchange = drawWeights));
  }
  for (const anchor of document.querySelectorAll("[data-core]"))
    anchor.onclick = () => select({ core: Number(anchor.dataset.core) });
  for (const anchor of document.querySelectorAll("[data-element]"))
    anchor.onclick = () => select({ element: Number(anchor.dataset.element), isNeuron: false });

  let width = document.body.clientWidth;
  const drawAll = () => [...others, ...views].forEach((draw) => draw());
  const forPaper = (on) => () => drawAll(document.documentElement.classList.toggle("printing", on));
  addEventListener(
    "resize",
    () => width !== document.body.clientWidth && drawAll((width = document.body.clientWidth)),
  );
  addEventListener("beforeprint", forPaper(true));
  addEventListener("afterprint", forPaper(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  drawAll();
  document.body.classList.add("ready");
}

start();
