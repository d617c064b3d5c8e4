// Controls for any spec, made from what the catalog says about its parameters.

import { fill, h } from "../lib/dom.js";
import { select, slider, text, toggle } from "./controls.js";

export function entryOf(entries, spec) {
  const entry = entries.find(({ type }) => type === spec.type);
  if (!entry) throw new Error(`The catalog has no type ${JSON.stringify(spec.type)} among the ${entries[0].kind}.`);
  return entry;
}

/** The spec in an entry's example, which has every required parameter. It is the request's first field. */
export const exampleSpec = (entry) => structuredClone([Object.values(entry.example.body)[0]].flat()[0]);

const withoutNull = (schema) => schema.anyOf?.find(({ type }) => type !== "null") ?? schema;
const isNumeric = (schema) => ["number", "integer"].includes(schema.type);

/** A track that suits a parameter: within its bounds, and around its usual value. */
function trackFor(name, schema, usual) {
  const low = schema.minimum ?? schema.exclusiveMinimum ?? -Infinity;
  const high = schema.maximum ?? schema.exclusiveMaximum ?? Infinity;
  if (schema.type === "integer") {
    const reach = Math.max(40, 2 * Math.abs(usual));
    return { min: Math.max(low, -reach), max: Math.min(high, reach) };
  }
  if (name.endsWith("lr") && usual) return { scale: "log", min: 1e-5, max: 10, step: 0.05 };
  if (low === 0 && usual > 0 && usual < 1e-3) return { scale: "log", min: usual / 100, max: 1, step: 0.25 };
  if (low === 0 && usual >= 0.9 && usual < 1) return { scale: "decay", min: 0, max: 0.9999, step: 0.02 };
  const reach = Number.isFinite(high) ? high : Math.max(1, Math.ceil(3 * Math.abs(usual)));
  const step = 10 ** Math.floor(Math.log10(reach) - 1.5);
  return {
    min: Math.max(low, -reach) + ("exclusiveMinimum" in schema ? step : 0),
    max: reach - ("exclusiveMaximum" in schema ? step : 0),
    step,
  };
}

function control(parameter, spec, example, changed) {
  const { name, default: preset, description: hint } = parameter;
  const schema = withoutNull(parameter.accepts);
  const value = spec[name] ?? preset;
  const usual = example[name] ?? preset;
  const placeholder = preset === null && !parameter.required ? "auto" : undefined;
  function onchange(given) {
    spec[name] = given === preset ? undefined : given;
    changed();
  }
  const common = { label: name, hint, value, onchange };

  if (schema.enum) return select({ ...common, choices: schema.enum });
  if (schema.type === "boolean") return toggle(common);
  if (schema.type === "string") return text(common);
  if (isNumeric(schema)) return slider({ ...common, placeholder, ...trackFor(name, schema, usual ?? 0) });
  if (usual && schema.items && isNumeric(schema.items) && schema.minItems === usual.length) {
    return usual.map((item, index) =>
      slider({
        label: `${name}[${index}]`,
        value: value[index],
        onchange: (given) => onchange((spec[name] ?? preset).with(index, given)),
        ...trackFor(name, schema.items, item),
      }),
    );
  }
  const parse = (written) => (written.trim() ? JSON.parse(written) : undefined);
  return text({ ...common, value: value && JSON.stringify(value), parse, placeholder: "A JSON list", class: "code" });
}

/** Controls that edit `spec` in place. Those past the first `shown` are folded away. */
export function specForm(entry, spec, changed, { shown = Infinity, omit = [] } = {}) {
  const rank = ({ required, accepts }) => (required ? 0 : isNumeric(accepts) || accepts.items ? 1 : 2);
  const parameters = entry.parameters.filter(({ name }) => !omit.includes(name));
  const controls = parameters
    .sort((a, b) => rank(a) - rank(b))
    .map((parameter) => control(parameter, spec, exampleSpec(entry), changed));
  const folded = controls.splice(shown);
  return [controls, folded.length > 0 && h("details", h("summary", "More parameters"), h("div.stack", folded))];
}

/** A menu of types above the chosen one's controls. With `none`, the text of a choice that reports undefined. */
export function specPicker({ label, entries, value, onchange, none, start = exampleSpec, ...options }) {
  const form = h("div.stack");
  function show(spec) {
    fill(form, spec && specForm(entryOf(entries, spec), spec, () => onchange(spec), options));
    return spec;
  }
  show(value);
  const choices = [...(none ? [["", none]] : []), ...entries.map(({ type }) => type)];
  const choose = (type) => onchange(show(type ? start(entryOf(entries, { type })) : undefined));
  return h("div.stack", select({ label, choices, value: value?.type ?? "", onchange: choose }), form);
}
