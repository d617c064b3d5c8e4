// Network: edit the JSON or load an example; shapes, costs and errors follow each key.

import { download, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { live } from "../lib/live.js";
import { bytes, compact, counted, number, percent, shape } from "../lib/numbers.js";
import { select } from "../parts/controls.js";
import { jsonEditor } from "../parts/editor.js";
import { seriesColor } from "../parts/figure.js";
import { action, figures, group, heading, layout, meter, noticeBoard, table } from "../parts/layout.js";
import { requestPanel } from "../parts/request.js";

const write = (body) => pretty(body, { width: 72 });
const block = (out_channels) => [
  { type: "conv2d", out_channels, kernel_size: 3, padding: 1 },
  "batch_norm",
  "relu",
  { type: "max_pool2d", kernel_size: 2 },
];
const STARTER = write({
  network: [...block(32), ...block(64), "flatten", { type: "dropout", p: 0.3 }, { type: "linear", out_features: 10 }],
  input_shape: [8, 1, 28, 28],
  optimizer: "adam",
});

export const title = "Network";
export const defaults = { json: STARTER };

// The files in examples/, which the manual uses too.
const EXAMPLES = {
  unet: "U-Net",
  small_gpt: "Small GPT",
  dcgan_generator: "DCGAN generator",
  bilstm_classifier: "BiLSTM classifier",
};
const MOST_ROWS = 500;

function totals({ output_shape, parameter_count, macs, receptive_field, memory }) {
  const parts = Object.entries(memory).map(([name, size], index) => ({ name, size, "--color": seriesColor(index) }));
  const total = parts.reduce((sum, { size }) => sum + size, 0);
  const swatch = (part) => h("i.swatch.block", { "--color": part["--color"] });
  return [
    figures({
      Output: shape(output_shape),
      Parameters: compact(parameter_count),
      "MACs per batch": compact(macs),
      "Receptive field": receptive_field && shape(receptive_field.size),
      "Training memory": bytes(total),
    }),
    h(
      "div.shares",
      parts.map((part) => h("i", { "--color": part["--color"], "--share": part.size / total || 0 })),
    ),
    h(
      "div.legend",
      parts.map((part) => h("span", swatch(part), `${part.name} ${bytes(part.size)}`)),
    ),
  ];
}

/** `cells(layer)` gives the columns after a layer's name and type; `point(path)` hears which row is pointed at. */
function layerTable({ label, layers, columns, cells, point }) {
  const rows = layers.slice(0, MOST_ROWS).map((layer) => ({
    cells: [h("span.quiet", layer.name), h("code", layer.type), ...cells(layer)],
    onpointerenter: () => point(layer.path),
    onpointerleave: () => point(),
  }));
  return [
    table({ label, columns: ["Layer", "Type", ...columns], rows, numeric: columns.map((_, index) => index + 2) }),
    layers.length > MOST_ROWS && h("p.quiet", `The first ${MOST_ROWS} of ${counted(layers.length, "layer")}.`),
  ];
}

function costs({ layers }, point) {
  const bar = (field) => {
    const most = Math.max(...layers.map((layer) => layer[field]));
    return (layer) => (layer[field] ? meter(layer[field] / most, compact(layer[field])) : "");
  };
  const [parameters, macs] = [bar("parameter_count"), bar("macs")];
  const field = ({ receptive_field }) => (receptive_field ? shape(receptive_field.size) : "");
  const cells = (layer) => [shape(layer.output_shape), parameters(layer), macs(layer), field(layer)];
  return layerTable({ label: "Layers", layers, columns: ["Output", "Parameters", "MACs", "Field"], cells, point });
}

function health({ layers, findings }, point) {
  const share = (value) => (value === null ? "" : percent(value));
  const cells = (layer) => [
    ...[layer.mean, layer.std, layer.gradient_std].map((value) => number(value, 3)),
    ...[layer.dead, layer.saturated].map(share),
  ];
  const columns = ["Mean", "Std", "Gradient std", "Dead", "Saturated"];
  return [
    !findings.length && h("p.notice.good", "Nothing here would keep it from learning."),
    layerTable({ label: "Probe", layers, columns, cells, point }),
  ];
}

export function mount({ state, save, catalog, signal }) {
  const [summary, layers, probed] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const [result, notices, findings, request] = [
    h("div.stack", summary, layers),
    noticeBoard(),
    noticeBoard(),
    requestPanel(),
  ];

  async function calculate(signal) {
    save();
    const text = state.json;
    fill(probed);
    findings.warn();
    const asked = { path: "networks/analyze", json: editor.read() };
    request.show(asked);
    const reply = await send(asked, signal).catch((error) => {
      editor.mark(text, error.pointer, "wrong");
      throw error;
    });
    fill(summary, totals(reply));
    fill(
      layers,
      costs(reply, (path) => editor.mark(text, path, "chosen")),
    );
    return reply.warnings;
  }
  const refresh = live(calculate, { result, notices, signal });

  function edit(text) {
    state.json = text;
    refresh();
  }
  const editor = jsonEditor({
    label: "Network as JSON",
    value: state.json,
    onchange(text) {
      menu.value = "";
      edit(text);
    },
  });

  const presets = catalog.layers.filter(({ parameters }) => parameters.some(({ name }) => name === "num_classes"));
  async function textOf(name) {
    if (name in EXAMPLES)
      return write(await (await fetch(new URL(`../examples/${name}.json`, import.meta.url))).json());
    return name === "starter" ? STARTER : write(presets.find(({ type }) => type === name).example.body);
  }
  async function load(name) {
    const text = name && (await textOf(name).catch((error) => void notices.fail(error)));
    if (!text || menu.value !== name) return;
    editor.write(text);
    edit(text);
  }
  const choices = [
    ["", "Your own"],
    { group: "Examples", choices: [["starter", "Small CNN"], ...Object.entries(EXAMPLES)] },
    { group: "Presets", choices: presets.map(({ type }) => type) },
  ];
  const examples = select({
    label: "Example",
    choices,
    value: state.json === STARTER ? "starter" : "",
    onchange: load,
  });
  const menu = examples.querySelector("select");

  function ask(path, extras) {
    const { network, input_shape } = editor.read();
    const asked = { path, json: { network, input_shape }, ...extras };
    request.show(asked);
    return asked;
  }
  const probe = action("", "Run the probe", findings, async () => {
    const text = state.json;
    const reply = await send(ask("networks/probe"), signal);
    if (text !== state.json) return;
    fill(
      probed,
      health(reply, (path) => editor.mark(text, path, "chosen")),
    );
    return [...reply.findings, ...reply.warnings];
  });
  const exporter = action("", "Download as PyTorch", notices, () =>
    download(ask("networks/export", { saveAs: "network.py" }), signal),
  );
  const explanation = h(
    "p.quiet",
    "One forward and backward pass on random input finds dead units and fading gradients.",
  );

  refresh();
  const view = layout({
    picker: group(null, examples, editor, notices),
    stage: h("section.card", heading("Shapes and costs", exporter), result),
    rest: [h("section.card", heading("Will it learn?", probe), explanation, findings, probed), request],
  });
  view.classList.add("wide-side");
  return view;
}
