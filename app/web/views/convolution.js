// Convolution: which inputs each output reads, and the sizes that make a layer work out.

import { send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { clamp } from "../lib/numbers.js";
import { bind, segments, select, slider } from "../parts/controls.js";
import { group, heading, layout, math, noticeBoard } from "../parts/layout.js";
import { requestPanel } from "../parts/request.js";
import { gridsPanel } from "./convolution/grids.js";
import { solverPanel } from "./convolution/solver.js";

export const title = "Convolution";
export const defaults = {
  operation: "conv",
  input_size: 7,
  kernel_size: 3,
  stride: 2,
  dilation: 1,
  padding: 1,
  output_padding: 0,
  rule: "",
  known: { input_size: 12, output_size: 6, stride: 2, dilation: 1, output_padding: 0 },
};

const OPERATIONS = new Map([
  ["conv", { label: "Convolution", type: "conv2d", out_channels: 1 }],
  ["conv_transpose", { label: "Transposed", type: "conv_transpose2d", out_channels: 1 }],
  ["pool", { label: "Pool", type: "max_pool2d" }],
]);
// As far as a grid stays legible.
const RANGES = {
  input_size: [1, 16],
  kernel_size: [1, 7],
  stride: [1, 4],
  dilation: [1, 4],
  padding: [0, 6],
  output_padding: [0, 3],
};
const fitted = (name, value) => clamp(Math.round(value), ...RANGES[name]);

function sizeFormula({ isTransposed, size, outputSize, kernel_size, stride, dilation, padding, output_padding }) {
  const isEven = padding[0] === padding[1];
  const write = (W, P, D, F, S, extra) =>
    isTransposed
      ? String.raw`(${W} - 1) \cdot ${S} - ${P} + ${D} \cdot (${F} - 1) + ${extra} + 1`
      : String.raw`\left\lfloor \frac{${W} + ${P} - ${D} \cdot (${F} - 1) - 1}{${S}} \right\rfloor + 1`;
  const total = isEven ? String.raw`2 \cdot ${padding[0]}` : `(${padding[0]} + ${padding[1]})`;
  return [
    math(
      write("W", isEven ? "2P" : "(P_0 + P_1)", "D", "F", "S", String.raw`P_\text{out}`).replaceAll(
        String.raw`\cdot`,
        "",
      ),
    ),
    math(`{} = ${write(size, total, dilation, kernel_size, stride, output_padding)} = ${outputSize}`),
  ];
}

export function mount({ state, save, signal }) {
  if (!OPERATIONS.has(state.operation)) state.operation = defaults.operation;
  for (const name in RANGES) state[name] = fitted(name, state[name]);
  const [controls, formula, grids] = [h("div"), h("div.equation"), gridsPanel(signal)];
  const [result, notices, request] = [h("div.stack", grids.element, formula), noticeBoard(), requestPanel()];
  const asked = {};
  const onask = (name) => (given) => request.show(...Object.values(Object.assign(asked, { [name]: given })));

  async function calculate(signal) {
    save();
    const { operation, input_size: size, kernel_size, stride, dilation, rule } = state;
    const isTransposed = operation === "conv_transpose";
    const { type, out_channels } = OPERATIONS.get(operation);
    const output_padding = isTransposed && rule !== "same" ? state.output_padding : undefined;
    const layer = { type, out_channels, kernel_size, stride, dilation, padding: rule || state.padding, output_padding };
    onask("shape")({ path: "conv/shape", json: { layer, input_shape: [1, 1, size, size] } });

    const reply = await send(asked.shape, signal);
    const [padding, outputSize] = [reply.padding[0], reply.output_shape[2]];
    // What `same` adds to a transposed layer's output shows only in its size.
    const extra = outputSize - ((size - 1) * stride - padding[0] - padding[1] + dilation * (kernel_size - 1) + 1);
    const geometry = { ...layer, isTransposed, size, outputSize, padding, output_padding: extra };
    grids.show(geometry);
    fill(formula, sizeFormula(geometry));
    return reply.warnings;
  }
  const refresh = live(calculate, { result, notices, signal });

  const sizes = h("div.stack");
  const size = (name, label) =>
    slider({ label, min: RANGES[name][0], max: RANGES[name][1], strict: true, ...bind(state, name, refresh) });

  function showPadding() {
    const hasExtra = state.operation === "conv_transpose" && state.rule !== "same";
    fill(sizes, !state.rule && size("padding", "Padding P"), hasExtra && size("output_padding", "Output padding"));
    refresh();
  }

  function showControls() {
    const rules = [["", "A number"], "valid", "same", ...(state.operation === "pool" ? [] : ["full"])];
    if (!rules.includes(state.rule)) state.rule = "";
    const labels = {
      input_size: "Input size W",
      kernel_size: "Kernel size F",
      stride: "Stride S",
      dilation: "Dilation D",
    };
    const sliders = Object.entries(labels).map(([name, label]) => size(name, label));
    const rule = select({ label: "Padding rule", choices: rules, ...bind(state, "rule", showPadding) });
    fill(controls, group("Layer", sliders, rule, sizes));
    showPadding();
  }

  function drawer(solution) {
    if (Object.keys(RANGES).some((name) => fitted(name, solution[name]) !== solution[name])) return null;
    return () => {
      for (const name in RANGES) state[name] = solution[name];
      state.rule = "";
      showControls();
      result.scrollIntoView({ block: "nearest" });
    };
  }
  const solver = solverPanel({ state, save, signal, drawer, onask: onask("solve") });

  function showOperation() {
    showControls();
    solver.show();
  }
  const choices = [...OPERATIONS].map(([operation, { label }]) => [operation, label]);
  showOperation();
  return layout({
    picker: group(null, segments({ label: "Operation", choices, ...bind(state, "operation", showOperation) })),
    controls,
    stage: h("section.card", heading("What each output reads", grids.sweep), result, notices),
    rest: [solver.element, request],
  });
}
