// Tables that sort, filter and page, and that leave whole: as numbers in one unit for each column.
const PAGE_ROWS = 12,
  MOST_PRINTED_ROWS = 400;
const LINKS = {
  element: (element, name) => ["network", { element, isNeuron: name === "nodes" }],
  core: (core) => ["chip", { core }],
  sample: (sample) => [
    "activity",
    { sample: data.closeups.findIndex((own) => own.sample === sample) },
  ],
};

// A spreadsheet would run "=1+1", and would turn "007" or "SEPT2" into a number or a date.
function exported(value, unit) {
  if (unit !== null) return value === null ? "" : String(value);
  const misread =
    /^\s*([=+\-@'.\d$]|\([\d.,]+\)$|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s\-/]*\d)/i;
  const text = misread.test(value) ? `'${value}` : value;
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function sheetText(columns, rows, separator) {
  const titles = columns.map(({ title, unit }) =>
    exported(unit ? `${title} (${unit})` : title, null),
  );
  const lines = rows.map((row) => columns.map(({ values, unit }) => exported(values[row], unit)));
  return [titles, ...lines].map((cells) => `${cells.join(separator)}\r\n`).join("");
}

function startSheet(name, sheet) {
  const { columns } = sheet,
    all = indices(columns[0].values.length);
  const collator = new Intl.Collator("en", { numeric: true });
  let rows = all,
    page = 0,
    sorted = null,
    sign = 1;
  const body = make("tbody"),
    position = make("span", { className: "note" });
  const button = (text, onclick) => make("button", { className: "screen", onclick }, text);
  const filter = make("input", {
    className: "screen",
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter",
    size: 12,
    oninput: arrange,
  });
  const turns = [button("Previous", () => draw(--page)), button("Next", () => draw(++page))];
  const heads = columns.map((own) =>
    make(
      "th",
      { className: own.unit === null ? "" : "number" },
      make("button", { onclick: () => sortBy(own) }, own.title),
    ),
  );

  function sortBy(own) {
    [sign, sorted] = [own === sorted ? -sign : own.unit === null ? 1 : -1, own];
    heads.forEach(
      (head, at) =>
        (head.ariaSort = columns[at] !== own ? null : sign > 0 ? "ascending" : "descending"),
    );
    arrange();
  }

  function arrange() {
    const wanted = filter.value.trim().toLowerCase();
    const searched = columns.filter((own, at) => own.unit === null || !at);
    rows = all.filter((row) =>
      searched.some(({ values }) => String(values[row]).toLowerCase().includes(wanted)),
    );
    if (sorted) {
      const { values, unit } = sorted,
        compare = unit === null ? collator.compare : (a, b) => a - b;
      rows.sort(
        (a, b) =>
          (values[a] === null) - (values[b] === null) || sign * compare(values[a], values[b]),
      );
    }
    draw((page = 0));
  }

  function cell({ values, unit }, at, row) {
    const text = unit === null ? values[row] : written(values[row], unit),
      target = sheet.targets[row] ?? null;
    const content = at || target === null ? text : link(text, ...LINKS[sheet.link](target, name));
    return make(
      "td",
      { className: unit !== null ? "number" : text.length > 16 ? "long" : "short" },
      content,
    );
  }

  function draw() {
    const first = isPrinting() ? 0 : page * PAGE_ROWS;
    const shown = rows.slice(first, first + (isPrinting() ? MOST_PRINTED_ROWS : PAGE_ROWS));
    body.replaceChildren(
      ...shown.map((row) => make("tr", {}, ...columns.map((own, at) => cell(own, at, row)))),
    );
    position.textContent =
      shown.length === all.length
        ? ""
        : !shown.length
          ? "No row matches."
          : `Rows ${whole(first + 1)} to ${whole(first + shown.length)} of ${whole(rows.length)}` +
            (rows.length < all.length ? ` that match, among ${whole(all.length)}.` : ".");
    [turns[0].disabled, turns[1].disabled] = [!page, first + PAGE_ROWS >= rows.length];
  }

  const copy = button("Copy", async () => {
    const failed = await navigator.clipboard.writeText(sheetText(columns, rows, "\t")).then(
      () => false,
      () => true,
    );
    copy.textContent = failed ? "The browser refused" : `Copied ${counted(rows.length, "row")}`;
    setTimeout(() => (copy.textContent = "Copy"), 2000);
  });
  const download = button("Download", () => {
    // Without the mark at its start, Excel would not read UTF-8.
    const file = new Blob(["\ufeff", sheetText(columns, rows, ",")], { type: "text/csv" });
    make("a", { href: URL.createObjectURL(file), download: `${name}.csv` }).click();
  });
  const ifLong = (...parts) => (all.length > PAGE_ROWS ? parts : []);
  byId(`sheet-${name}`).append(
    make(
      "div",
      { className: "controls" },
      make("h3", {}, sheet.title),
      ...ifLong(filter),
      copy,
      download,
    ),
    make(
      "div",
      { className: "scroll" },
      make("table", {}, make("thead", {}, make("tr", {}, ...heads)), body),
    ),
    make(
      "div",
      { className: "controls" },
      ...ifLong(...turns),
      position,
      make("span", { className: "note" }, sheet.note),
    ),
  );
  return draw;
}
