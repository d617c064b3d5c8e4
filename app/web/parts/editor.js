// A JSON editor: a real textarea, transparent, over a coloured copy of its text.

import { fill, h } from "../lib/dom.js";
import { locate, tokens } from "../lib/json.js";

export function jsonEditor({ label, value, onchange, placeholder }) {
  const copy = h("pre", { "aria-hidden": "true" });
  const input = h("textarea", { "aria-label": label, placeholder, spellcheck: "false", autocapitalize: "off" });
  const editor = h("div.editor", h("div", copy, input));

  function paint([start, end] = [], level = "") {
    const span = ({ text, kind, start: at }) =>
      h("span", { class: at >= start && at < end ? `${kind} ${level}` : kind }, text);
    fill(copy, tokens(input.value).map(span), "\n");
  }

  /** Parse the text. A syntax error is marked, and thrown with its place. */
  editor.read = () => {
    try {
      return JSON.parse(input.value);
    } catch (error) {
      const at = Number(/position (\d+)/.exec(error.message)?.[1]);
      paint([at, at + 1], "wrong");
      throw new Error(`This isn't JSON yet. ${error.message.replace(/ in JSON at position \d+/, "")}`);
    }
  };

  /** Mark the value at a JSON pointer as `wrong` or `chosen`, if the text is still what the pointer was meant for. */
  editor.mark = (meantFor, pointer, level) => {
    if (meantFor !== input.value) return;
    paint(pointer ? locate(input.value, pointer) : [], level);
  };

  editor.write = (text) => {
    input.value = text;
    paint();
  };
  input.oninput = () => {
    paint();
    onchange(input.value);
  };
  editor.write(value);
  return editor;
}
