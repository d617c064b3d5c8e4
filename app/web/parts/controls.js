// Labelled controls. Each takes `{label, value, onchange}`, and calls `onchange` with the new value.

import { h, set } from "../lib/dom.js";
import { round } from "../lib/numbers.js";
import { prose } from "./layout.js";

let count = 0;

function field(selector, { label, hint }, control, ...extras) {
  control.id = `field-${count++}`;
  const help = hint && h("small", { id: `${control.id}-hint` }, prose(hint));
  if (help) set(control, { "aria-describedby": help.id });
  return h(`div.field${selector}`, h("label", { for: control.id }, label), control, extras, help);
}

/** `choices` are values, `[value, text]`, or `{group, choices}`. */
export function menu({ choices, value, onchange, ...attributes }) {
  function option(choice) {
    if (choice.group) return h("optgroup", { label: choice.group }, choice.choices.map(option));
    const [own, text] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value: own, selected: own === value }, text);
  }
  return h("select", { ...attributes, onchange: (event) => onchange(event.target.value) }, choices.map(option));
}

export const select = ({ label, hint, ...rest }) => field("", { label, hint }, menu(rest));

export function checkbox({ value, onchange, ...attributes }) {
  const report = (event) => onchange(event.target.checked);
  return h("input", { ...attributes, type: "checkbox", checked: Boolean(value), onchange: report });
}

export const toggle = ({ label, hint, ...rest }) => field(".inline", { label, hint }, checkbox(rest));

/** Radio buttons that look like a row of buttons. `choices` are `[value, text]`. */
export function segments({ label, choices, value, onchange, look = "segments" }) {
  const name = `choice-${count++}`;
  const radio = (own) => h("input", { type: "radio", name, checked: own === value, onchange: () => onchange(own) });
  const buttons = choices.map(([own, text]) => h("label", radio(own), h("span", text)));
  return h(`div.${look}`, { role: "radiogroup", "aria-label": label }, buttons);
}

/** With `parse`, text that makes it throw is marked and not reported. With `lazy`, it reports on Enter or leaving. */
export function text({ label, hint, value, onchange, parse = String, lazy, lines, ...attributes }) {
  const input = h(lines ? "textarea" : "input", {
    spellcheck: "false",
    autocomplete: "off",
    rows: lines,
    ...attributes,
  });
  input.value = value ?? "";
  input[lazy ? "onchange" : "oninput"] = () => {
    let parsed;
    try {
      parsed = parse(input.value);
    } catch {
      return input.setCustomValidity("This can't be read");
    }
    input.setCustomValidity("");
    onchange(parsed);
  };
  return field("", { label, hint }, input);
}

/** Empty reports undefined if there is a `placeholder` to stand in for it, and else nothing. */
function numberBox({ value, onchange, ...attributes }) {
  const input = h("input", { type: "number", step: "any", value, ...attributes });
  input.oninput = () => {
    if (input.validity.valid && (input.value || input.placeholder)) onchange(input.value ? +input.value : undefined);
  };
  return input;
}

export const numberField = ({ label, hint, ...rest }) => field("", { label, hint }, numberBox(rest));

// How a value maps to a slider's track and back. `decay` spreads out 0.9, 0.99 and 0.999.
const SCALES = {
  linear: [Number, Number],
  log: [Math.log10, (position) => round(10 ** position, 2)],
  decay: [(value) => -Math.log10(1 - value), (position) => round(1 - round(10 ** -position, 2), 8)],
};

/** A track from `min` to `max`, beside a box that takes any number, or with `strict` only those on the track. */
export function slider({ label, hint, value, onchange, min, max, step = 1, scale = "linear", placeholder, strict }) {
  const [toTrack, fromTrack] = SCALES[scale];
  const [low, high] = [min, max].map((end) => round(toTrack(end), 8));
  const track = h("input", { type: "range", min: low, max: high, step, "aria-label": `${label} slider` });
  function place(given) {
    const position = toTrack(given ?? min);
    track.value = Number.isFinite(position) ? position : low;
    set(track, { "--share": (track.value - low) / (high - low) || 0, "aria-valuetext": String(given ?? placeholder) });
  }
  function change(given) {
    place(given);
    onchange(given);
  }
  const box = numberBox({ value, placeholder, onchange: change, ...(strict && { min, max, step }) });
  track.oninput = () => {
    box.value = fromTrack(track.valueAsNumber);
    change(box.valueAsNumber);
  };
  place(value);
  return field(".inline", { label, hint }, box, track);
}

/** Give the `value` and `onchange` that tie a control to `object[name]`. */
export function bind(object, name, changed) {
  function onchange(value) {
    object[name] = value;
    changed();
  }
  return { value: object[name], onchange };
}
