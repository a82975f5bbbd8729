"use strict";
// What the parts of the page share: the data, what is selected, and how values are written.
let data;
const selected = { element: null, isNeuron: false, core: null, sample: 0 };
const views = [];
const byId = (id) => document.getElementById(id);
const isPrinting = () => document.documentElement.classList.contains("printing");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const shades = () => [
  [0, colour("low")],
  [1, colour("high")],
];
const indices = (length) => Array.from({ length }, (_, at) => at);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const whole = (number) => number.toLocaleString("en", { maximumFractionDigits: 12 });
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

function select(changes) {
  Object.assign(selected, changes);
  views.forEach((draw) => draw());
}

// Strings among the children become text, never markup.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const link = (text, section, changes) =>
  make("a", { href: `#${section}`, onclick: () => select(changes) }, text);

function setOptions(id, entries, value) {
  byId(id).replaceChildren(...entries.map(([own, text]) => make("option", { value: own }, text)));
  byId(id).value = value;
}

// Plotly reads some HTML in its labels.
const asText = (name) =>
  name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const asLabel = (name, most = 24) =>
  asText(
    name.length > most
      ? `${name.slice(0, most - 1 - Math.floor(most / 3))}…${name.slice(-Math.floor(most / 3))}`
      : name,
  );

function written(value, unit) {
  if (value === null) return "";
  if (unit === "%")
    return `${value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 1 ? 2 : 1 })}%`;
  if (!unit) return value.toLocaleString("en", { maximumFractionDigits: 1 });
  if (unit === "Hz") return `${whole(Number(value.toPrecision(3)))} Hz`;
  const rounded = Number(value.toPrecision(3));
  const power = rounded
    ? Math.max(Math.min(Math.floor(Math.log10(Math.abs(rounded)) / 3), 3), -6)
    : 0;
  const prefix = ["a", "f", "p", "n", "µ", "m", "", "k", "M", "G"][power + 6];
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${prefix}${unit}`;
}

// The last of `ordered` that starts at or before an element.
function holding(ordered, element, startOf = (own) => own.start) {
  let [low, high] = [0, ordered.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (startOf(ordered[middle]) <= element) low = middle;
    else high = middle - 1;
  }
  return low;
}

const column = (sheet, title) => data.sheets[sheet]?.columns.find((own) => own.title === title);

function neuronName(element) {
  let { name, start, size } = data.populations[holding(data.populations, element)];
  if (data.sheets.nodes) {
    const at = holding(data.sheets.nodes.targets, element, (own) => own);
    const [first, length] = [
      data.sheets.nodes.targets[at],
      column("nodes", "size")?.values[at] ?? 1,
    ];
    if (first <= element && element < first + length)
      [name, start, size] = [column("nodes", "name").values[at], first, length];
  }
  return size === 1 ? name : `${name}[${element - start}]`;
}

// `events` are bound once, to the chart as it is first drawn.
function chart(id, traces, height, layout, events = {}) {
  const element = byId(id),
    isNew = !element.data;
  element.hidden = !traces.length;
  if (!traces.length) return;
  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true };
  Plotly.react(
    element,
    traces,
    {
      width: element.clientWidth,
      height,
      margin: { l: 8, r: 8, t: 30, b: 8 },
      font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      modebar: { bgcolor: "rgba(0,0,0,0)", color: colour("muted"), activecolor: colour("ink") },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hovermode: "closest",
      showlegend: false,
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    },
    {
      displaylogo: false,
      showTips: false,
      doubleClick: "autosize",
      modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
    },
  );
  if (isNew)
    for (const [name, handle] of Object.entries(events)) element.on(`plotly_${name}`, handle);
}

const colourBar = (text, more) => ({
  title: { text, side: "top" },
  thickness: 10,
  outlinewidth: 0,
  xpad: 2,
  ...more,
});
