// A layer's input, kernel and output as grids of cells. Point at a cell to see what it is connected to.

import { arrows, fill, h, prefersStillness, set, svg } from "../../lib/dom.js";
import { clamp, counted, range } from "../../lib/numbers.js";

/** Along one axis, every `{input, tap, output}` that the layer multiplies. An index off the grid is padding. */
function connections({ isTransposed, size, outputSize, kernel_size, stride, dilation, padding: [before] }) {
  return range(isTransposed ? size : outputSize).flatMap((anchor) =>
    range(kernel_size).map((tap) => {
      const reached = anchor * stride + tap * dilation - before;
      return isTransposed ? { input: anchor, tap, output: reached } : { input: reached, tap, output: anchor };
    }),
  );
}

/** A square of cells with a margin of padding. Where there are `uses`, a cell is shaded by how often it is reached. */
function grid(side, size, [before, after], uses) {
  const indices = range(before + size + after).map((index) => index - before);
  const isInside = (index) => index >= 0 && index < size;
  const most = Math.max(1, ...indices.filter(isInside).map((index) => uses?.(index) ?? 0)) ** 2;
  const cell = (row, column) => {
    const count = uses && uses(row) * uses(column);
    const kind = !isInside(row) || !isInside(column) ? "padding" : count === 0 ? "unused" : "cell";
    const place = { x: column + 0.06, y: row + 0.06, width: 0.88, height: 0.88, rx: 0.14 };
    return svg(`rect.${kind}`, { ...place, "data-row": row, "data-column": column, "--use": (count ?? 0) / most });
  };
  const cells = indices.flatMap((row) => indices.map((column) => cell(row, column)));
  const viewBox = [-before, -before, indices.length, indices.length].join(" ");
  return { element: svg(`svg.${side}`, { viewBox }, cells), cells, span: indices.length, size };
}

export function gridsPanel(signal) {
  const sides = { input: h("figure"), tap: h("figure"), output: h("figure") };
  const row = h("div.grids", Object.values(sides));
  const caption = h("p.quiet.caption");
  const sweep = h("button", { onclick: () => setSweeping(!isSweeping) });
  let layer, links, grids, isSweeping;
  let chosen = { side: "output", row: 0, column: 0 };

  function choose(side, atRow, atColumn) {
    const last = grids[side].size - 1;
    chosen = { side, row: clamp(atRow, 0, last), column: clamp(atColumn, 0, last) };
    const [down, across] = [chosen.row, chosen.column].map((index) => links.filter((link) => link[side] === index));
    for (const [name, { cells }] of Object.entries(grids)) {
      const reaches = (along, index) => along.some((link) => link[name] === +index);
      for (const { dataset, classList } of cells) {
        const isChosen = name === side && +dataset.row === chosen.row && +dataset.column === chosen.column;
        classList.toggle("lit", isChosen || (reaches(down, dataset.row) && reaches(across, dataset.column)));
      }
    }
    caption.textContent = describe();
  }

  function describe() {
    const { side, row, column } = chosen;
    const other = side === "input" ? "output" : "input";
    const lit = (kind) => grids[other].element.querySelectorAll(`.lit.${kind}`).length;
    const margin = other === "input" ? ["padding cell"] : ["cropped cell"];
    const reached = counted(lit("cell"), other) + (lit("padding") ? ` and ${counted(lit("padding"), ...margin)}` : "");
    return `${side === "input" ? "Input" : "Output"} [${row}, ${column}] ${side === "input" ? "feeds" : "reads"} ${reached}.`;
  }

  function setSweeping(on) {
    isSweeping = on;
    sweep.textContent = on ? "Pause" : "Sweep";
    caption.ariaLive = on ? "off" : "polite";
  }

  function advance() {
    if (!isSweeping || !grids) return;
    const side = layer.isTransposed ? "input" : "output";
    const { size } = grids[side];
    const next = (chosen.row * size + chosen.column + 1) % size ** 2;
    choose(side, Math.floor(next / size), next % size);
  }

  function point(side, atRow, atColumn) {
    setSweeping(false);
    choose(side, atRow, atColumn);
  }

  for (const side of ["input", "output"]) {
    const pointAt = ({ target: { dataset, classList } }) =>
      dataset.row && !classList.contains("padding") && point(side, +dataset.row, +dataset.column);
    set(sides[side], {
      tabindex: 0,
      role: "application",
      "aria-label": `The ${side} grid. Arrow keys choose a cell.`,
      onpointermove: pointAt,
      onpointerdown: pointAt,
      onkeydown: arrows((right, down) => grids && point(side, chosen.row + down, chosen.column + right)),
    });
  }

  function show(given) {
    const { isTransposed, size, outputSize, kernel_size, padding } = given;
    if (isTransposed !== layer?.isTransposed) chosen.side = isTransposed ? "input" : "output";
    [layer, links] = [given, connections(given)];
    const uses = (side) => (index) => links.filter((link) => link[side] === index).length;
    const cropped = [padding[0], Math.max(0, links.at(-1).output + 1 - outputSize)];
    grids = {
      input: isTransposed ? grid("input", size, [0, 0]) : grid("input", size, padding, uses("input")),
      tap: grid("tap", kernel_size, [0, 0]),
      output: isTransposed ? grid("output", outputSize, cropped, uses("output")) : grid("output", outputSize, [0, 0]),
    };
    for (const [side, name] of Object.entries({ input: "Input", tap: "Kernel", output: "Output" })) {
      const { element, span, size } = grids[side];
      fill(set(sides[side], { "--span": span }), h("figcaption", h("b", name), ` ${size} × ${size}`), element);
    }
    const spans = Object.values(grids).map(({ span }) => span);
    set(row, { "--total": spans[0] + spans[1] + spans[2], "--widest": Math.max(...spans) });
    choose(chosen.side, chosen.row, chosen.column);
  }

  setSweeping(!prefersStillness());
  const timer = setInterval(advance, 700);
  signal.addEventListener("abort", () => clearInterval(timer));
  const key = (kind, text) => h("span", h(`i.key.${kind}`), text);
  const legend = h(
    "div.legend",
    key("often", "reached more often"),
    key("padding", "padding"),
    key("unused", "never reached"),
  );
  return { element: h("div.stack", row, h("div.heading", caption, legend)), sweep, show };
}
