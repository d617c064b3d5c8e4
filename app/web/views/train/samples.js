// Ways to enter a sample by hand. Each calls `predict` with the body of a request, or with nothing if it is blank.

import { arrows, h, set, svg } from "../../lib/dom.js";
import { clamp, range, round } from "../../lib/numbers.js";
import { text } from "../../parts/controls.js";
import { MOST_COLUMNS } from "./data.js";

const PLAIN_NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/;

/** A box for each input among a job's `uses`, filled in from the dataset's first row. An empty box is a missing value. */
export function rowForm(uses, { columns = [], preview = [] }, predict) {
  const positions = new Map(columns.map(({ name }, index) => [name, index]));
  const cellsOf = (name) => preview.map((cells) => cells[positions.get(name)]);
  const isText = (name) => uses[name] === "text";
  const names = Object.keys(uses)
    .filter((name) => !["target", "ignored"].includes(uses[name]))
    .sort((a, b) => isText(a) - isText(b) || positions.get(a) - positions.get(b));
  const row = new Map(names.map((name) => [name, cellsOf(name)[0]]));

  // As text, 1.234 would be read with the file's decimal mark, and might be a thousand.
  const typed = ([name, cell]) => [name, uses[name] === "number" && PLAIN_NUMBER.test(cell) ? +cell : cell || null];
  const report = () => predict({ rows: [Object.fromEntries([...row].map(typed))] });

  function box(name, index) {
    function onchange(value) {
      row.set(name, value);
      report();
    }
    const list = uses[name] === "category" && `choices-${index}`;
    const field = text({
      label: name,
      value: row.get(name),
      placeholder: "missing",
      lines: isText(name) && 2,
      list,
      onchange,
    });
    const seen = [...new Set(cellsOf(name).filter(Boolean))].map((value) => h("option", { value }));
    if (list) field.append(h("datalist", { id: list }, seen));
    return field;
  }
  report();
  return [
    h("div.fields.row", names.slice(0, MOST_COLUMNS).map(box)),
    names.length > MOST_COLUMNS && h("p.quiet", "The other columns keep the values of the first row."),
  ];
}

/** A grey picture to draw on, for samples of `shape` [1, height, width], with values from `low` to `high`. */
export function sketchPad({ shape: [, height, width], low, high }, predict) {
  const ink = range(height).map(() => range(width).map(() => 0));
  const cells = ink.map((line, y) => line.map((_, x) => svg("rect", { x, y, width: 1, height: 1 })));
  const cursor = svg("rect.cursor", { width: 1, height: 1 });
  const pad = svg("svg.pad", { viewBox: `0 0 ${width} ${height}` }, cells, cursor);
  const radius = 0.55 + width / 20;
  let [column, line] = [width >> 1, height >> 1];

  function paint(inkAt) {
    cells.forEach((row, y) => row.forEach((cell, x) => set(cell, { "fill-opacity": (ink[y][x] = inkAt(x, y)) })));
    set(cursor, { x: column, y: line });
    const pixels = ink.map((row) => row.map((share) => round(low + share * (high - low), 2)));
    predict(ink.flat().some(Boolean) ? { input: [[pixels]] } : undefined);
  }
  const dab = (atX, atY) =>
    paint((x, y) => clamp(2.2 * (1 - Math.hypot(x + 0.5 - atX, y + 0.5 - atY) / radius), ink[y][x], 1));

  function stroke({ buttons, clientX, clientY }) {
    const box = pad.getBoundingClientRect();
    if (buttons) dab(((clientX - box.left) / box.width) * width, ((clientY - box.top) / box.height) * height);
  }
  function onkeydown(event) {
    arrows((right, down) => {
      [column, line] = [clamp(column + right, 0, width - 1), clamp(line + down, 0, height - 1)];
      if (event.shiftKey) dab(column + 0.5, line + 0.5);
      else set(cursor, { x: column, y: line });
    })(event);
  }
  const label = "A pad to draw on. Arrow keys move, and draw while Shift is held.";
  set(pad, {
    tabindex: 0,
    role: "application",
    "aria-label": label,
    onpointerdown: stroke,
    onpointermove: stroke,
    onkeydown,
  });
  paint(() => 0);
  return h(
    "div.sketch",
    pad,
    h("div.stack", h("p.quiet", "Draw on the pad."), h("button", { onclick: () => paint(() => 0) }, "Clear")),
  );
}

/** Any sample, as JSON. */
export function tensorForm({ shape, low }, predict) {
  const blank = ([size, ...rest]) => (size === undefined ? low : range(size).map(() => blank(rest)));
  const onchange = (sample) => predict({ input: [sample] });
  onchange(blank(shape));
  return text({
    label: "A sample, as JSON",
    lines: 4,
    value: JSON.stringify(blank(shape)),
    parse: JSON.parse,
    onchange,
  });
}
