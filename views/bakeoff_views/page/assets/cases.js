// The side-by-side. Text is only ever appended as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);

(() => {
  const [form, list, count, more] = ["filters", "lines", "count", "more"].map((id) => document.getElementById(id));
  if (!form) return;
  const AT_A_TIME = 10;
  const NOISE = 1e-12;
  const { columns, metric, repeats, changes } = data.cases;
  const lines = data.cases.lines.map(([id, slot, inputs, hidden, cells]) => ({ id, slot, inputs, hidden, cells }));
  const [VALUE, STATE, TEXT, SCORES, USED, TRAJECTORY, THINKING] = [0, 1, 2, 3, 4, 5, 6];

  const isImage = (text) => /^data:image\/(png|jpeg|gif|webp|bmp);base64,[A-Za-z0-9+/=]+$/.test(text);
  const isFault = (cell) => ["error", "missing"].includes(cell[STATE]) || cell[SCORES].some((each) => each[1] === null);

  const FILTERS = {
    all: () => true,
    differing: (row) => row.spread > NOISE,
    failing: (row) => row.faults || row.cells.some((cell) => cell[SCORES].some((each) => each[1] < 1)),
    faults: (row) => row.faults,
  };
  const ORDERS = {
    disputed: (a, b) => b.spread - a.spread || b.faults - a.faults || a.mean - b.mean,
    worst: (a, b) => b.faults - a.faults || a.mean - b.mean,
  };
  let chosen, found;

  function summarize(line) {
    const cells = chosen.map((at) => line.cells[at]).filter(Boolean);
    const values = cells.map((cell) => cell[VALUE]).filter((value) => value !== null);
    const spread = values.length && Math.max(...values) - Math.min(...values);
    const mean = values.length ? values.reduce((a, b) => a + b) / values.length : Number.MAX_VALUE;
    return { line, cells, spread, mean, faults: cells.filter(isFault).length };
  }

  function mentions({ line, cells }, word) {
    const has = (text) => !isImage(text) && text.toLowerCase().includes(word);
    const inCell = (cell) => has(cell[TEXT]) || has(cell[TRAJECTORY]) || cell[SCORES].some((each) => has(each[2]));
    const inField = (field) => has(field[1]);
    return has(line.id) || line.inputs.some(inField) || line.hidden.some(inField) || cells.some(inCell);
  }

  function update() {
    const asked = new FormData(form);
    const words = asked.get("words").toLowerCase().split(/\s+/).filter(Boolean);
    const [only, column] = asked.get("only").split(":");
    const changed = new Set(changes[column - 1]?.[only]);
    const wanted = FILTERS[only] ?? ((row) => changed.has(row.line.slot));
    // A comparison always shows its Trial and the baseline.
    const compared = column ? [0, Number(column)] : [];
    chosen = [...new Set([...compared, ...asked.getAll("trial").map(Number)])].sort((a, b) => a - b);
    found = lines
      .map(summarize)
      .filter((row) => row.cells.length && wanted(row) && words.every((word) => mentions(row, word)))
      .sort(ORDERS[asked.get("order")]);
    list.replaceChildren();
    extend();
  }

  function extend() {
    const added = found.slice(list.childElementCount, list.childElementCount + AT_A_TIME).map(drawLine);
    list.append(...added);
    more.hidden = list.childElementCount === found.length;
    const shown = `Showing ${list.childElementCount} of ${found.length.toLocaleString("en")}`;
    count.textContent = found.length ? shown : chosen.length ? "No case matches." : "Choose a Trial.";
    return added;
  }

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children.filter(Boolean));
    return made;
  }

  function content(text, name) {
    if (isImage(text)) return Object.assign(new Image(), { src: text, alt: name });
    return text.trim() ? element("div", "text", text) : element("div", "text quiet", "(empty)");
  }

  const tone = (value) => (value === null ? "unsure" : value >= 1 ? "good" : value <= 0 ? "bad" : "unsure");
  const figure = (value) => (value === null ? "missing" : String(Number(value.toPrecision(3))));

  function drawLine({ line }) {
    const field = (className) => ([name, text]) => [element("dt", "", name), element("dd", className, content(text, name))];
    const made = element(
      "article",
      "line",
      element("h3", "", `Case ${line.id}${repeats > 1 ? `, repeat ${line.slot % repeats}` : ""}`),
      element("dl", "fields", ...line.inputs.flatMap(field("")), ...line.hidden.flatMap(field("withheld"))),
      element("div", "cells", ...chosen.map((at) => drawCell(columns[at], line.cells[at]))),
    );
    made.tabIndex = -1;
    return made;
  }

  function drawCell(column, cell) {
    const title = element("h4", "", element("span", "", column.name), column.baseline && element("span", "tag", "baseline"));
    if (!cell) return element("div", "cell", title, element("div", "quiet", "It has no result for this case."));
    const [value, state, text, scores] = cell;
    if (state) title.append(element("span", `tag ${state === "error" ? "bad" : "unsure"}`, state));
    const measured = value !== null || (state !== "missing" && isFault(cell));
    if (measured) title.append(element("span", `tag value ${tone(value)}`, `${metric} ${figure(value)}`));
    const reasons = scores
      .filter(([, own, reason]) => reason || scores.length > 1 || own !== value)
      .map(([name, own, reason]) => element("li", "", element("b", tone(own), `${name} ${figure(own)}`), " ", reason));
    return element(
      "div",
      `cell ${measured ? tone(value) : ""}`,
      title,
      content(text, "The output"),
      reasons.length && element("ul", "reasons", ...reasons),
      ...[["Thinking", cell[THINKING]], ["Trajectory", cell[TRAJECTORY]]].map(
        ([summary, folded]) => folded && element("details", "", element("summary", "", summary), element("div", "text", folded)),
      ),
      cell[USED] && element("small", "", cell[USED]),
    );
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => extend()[0].focus());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === form.elements.words || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    form.elements.words.focus();
  });
  update();
})();
