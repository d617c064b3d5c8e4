// Formulas: pick a type from the catalog, read its formula, drag its parameters, watch the curve.

import { send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { bind, segments, select, slider } from "../parts/controls.js";
import { figures, group, layout, math, noticeBoard, prose } from "../parts/layout.js";
import { requestPanel } from "../parts/request.js";
import { entryOf, exampleSpec, specForm } from "../parts/spec-form.js";
import { CURVES } from "./formulas/curves.js";

export const title = "Formulas";
export const defaults = { kind: "activations", spec: {}, inputs: {} };

function introduce(entry) {
  const formulas = { Formula: entry.formula, Derivative: entry.derivative, Range: entry.range };
  const typeset = Object.entries(formulas).map(
    ([label, latex]) => latex && h("div", h("dt", label), h("dd", math(latex))),
  );
  return [
    h("div.heading", h("h2.name", entry.type), entry.torch && h("code.quiet", entry.torch)),
    h("p.quiet", prose(entry.summary)),
    h("dl.formulas", typeset),
  ];
}

function advise({ when_to_use, pitfalls }) {
  const items = pitfalls.map((pitfall) => h("li", prose(pitfall)));
  return [
    h("div", h("h2", "When to use it"), h("p", prose(when_to_use))),
    h("div", h("h2", "Pitfalls"), h("ul", items)),
  ];
}

export function mount({ state, save, catalog, signal }) {
  const [types, controls, introduction, advice] = [h("div"), h("div"), h("div.stack"), h("section.card.columns")];
  const [chart, map, summary] = [h("line-chart.tall"), h("objective-map"), h("div")];
  const [result, notices, request] = [h("div.stack", chart, map, summary), noticeBoard(), requestPanel()];
  let curve, entry, values;

  async function calculate(signal) {
    save();
    const [{ plot }, shown, inputs] = [curve, entry, values()];
    const json = structuredClone(curve.request(state.spec, inputs, entry));
    const asked = { path: entry.example.path.replace("/v1/", ""), json };
    request.show(asked);
    const [reply] = await Promise.all([send(asked, signal), plot || map.load(json.objective, inputs.zoom, signal)]);
    if (shown !== entry) return;
    const content = plot?.(reply, json, entry);
    [chart.hidden, map.hidden] = [!plot, Boolean(plot)];
    fill(summary, content?.figures && figures(content.figures));
    if (plot) chart.show(content);
    else map.show({ start: json.start, paths: [reply.runs[0].trajectory] });
    return reply.warnings;
  }
  const refresh = live(calculate, { result, notices, signal });

  const freshSpec = (type) => ({ ...exampleSpec(entryOf(catalog[state.kind], { type })), ...curve.start });

  function showType() {
    entry = entryOf(catalog[state.kind], state.spec);
    const inputs = Object.entries(curve.inputs(entry));
    values = () => Object.fromEntries(inputs.map(([name, { value }]) => [name, state.inputs[name] ?? value]));
    const parameters = specForm(entry, state.spec, refresh, { omit: curve.omit }).flat().filter(Boolean);
    const sliders = inputs.map(([name, input]) =>
      slider({ ...input, ...bind(state.inputs, name, refresh), value: values()[name] }),
    );
    fill(controls, parameters.length > 0 && group("Parameters", parameters), group("Plot", sliders));
    fill(introduction, introduce(entry));
    fill(advice, advise(entry));
    refresh();
  }

  function showKind() {
    curve = CURVES.get(state.kind);
    if (!curve) throw new Error(`There are no curves of the kind ${JSON.stringify(state.kind)}.`);
    if (!state.spec.type) state.spec = freshSpec(curve.first);
    function onchange(type) {
      state.spec = freshSpec(type);
      delete state.inputs.target; // what a target means depends on the loss
      showType();
    }
    const choices = catalog[state.kind].map(({ type }) => [type, type]);
    fill(types, segments({ label: "Type", look: "chips", choices, value: state.spec.type, onchange }));
    showType();
    const chosen = types.querySelector(":checked"); // on a phone, the types are one row that scrolls
    requestAnimationFrame(() => chosen.scrollIntoView({ block: "nearest", inline: "center" }));
  }

  const kinds = select({
    label: "Kind",
    choices: [...CURVES].map(([kind, { title }]) => [kind, title]),
    value: state.kind,
    onchange(kind) {
      Object.assign(state, { kind, spec: {}, inputs: {} });
      showKind();
    },
  });
  map.hidden = true;
  showKind();
  return layout({
    picker: group(null, kinds, types),
    controls,
    stage: h("section.card", introduction, result, notices),
    rest: [advice, request],
  });
}
