// The solver: leave some sizes unknown, and list the values that work.

import { send } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { counted } from "../../lib/numbers.js";
import { bind, numberField } from "../../parts/controls.js";
import { heading, noticeBoard, table } from "../../parts/layout.js";

const SIZES = ["input_size", "output_size", "kernel_size", "stride", "padding", "dilation"];

/** `onask` hears each request. `drawer(solution)` gives a function that shows it in the grids, if they can hold it. */
export function solverPanel({ state, save, signal, onask, drawer }) {
  const [fields, result, notices, total] = [h("div.fields"), h("div"), noticeBoard(), h("span.quiet")];
  const names = () => (state.operation === "conv_transpose" ? [...SIZES, "output_padding"] : SIZES);

  async function solve(signal) {
    save();
    const shown = names();
    const solve_for = shown.filter((name) => state.known[name] === undefined);
    const known = Object.fromEntries(shown.map((name) => [name, state.known[name]]));
    const request = solve_for.length > 0 && {
      path: "conv/solve",
      json: { operation: state.operation, solve_for, ...known, limit: 20 },
    };
    onask(request);
    if (!request) throw new Error("Clear at least one box, to say what to solve for.");

    const { solutions, total: count, warnings } = await send(request, signal);
    const rows = solutions.map((solution) => [
      ...shown.map((name) => h(solve_for.includes(name) ? "b" : "span.quiet", solution[name])),
      drawer(solution) && h("button.link", { onclick: drawer(solution) }, "Show"),
    ]);
    const columns = [...shown, h("span.unseen", "Action")];
    fill(result, count > 0 && table({ label: "Solutions", columns, rows, numeric: [...columns.keys()] }));
    total.textContent = counted(count, "solution") + (count > rows.length ? `; the simplest ${rows.length}` : "");
    return warnings;
  }
  const refresh = live(solve, { result, notices, signal });

  function show() {
    const box = (name) => numberField({ label: name, placeholder: "?", step: 1, ...bind(state.known, name, refresh) });
    fill(fields, names().map(box));
    refresh();
  }
  const help = h("p.quiet", "Leave a box empty to solve for it.");
  return { element: h("section.card.solver", heading("Solver", total), help, fields, result, notices), show };
}
