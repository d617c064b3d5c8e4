// The panel that shows a view's requests as curl or Python.

import { h } from "../lib/dom.js";
import { storedKey } from "../lib/key.js";
import { asCurl, asPython } from "../lib/snippets.js";
import { segments } from "./controls.js";
import { heading } from "./layout.js";

const WRITERS = { curl: asCurl, Python: asPython };
let language = "curl"; // kept from view to view

export function requestPanel() {
  let requests = [];
  const code = h("pre", { tabindex: 0, role: "region", "aria-label": "Request" });
  const copy = h("button", "Copy");

  function write() {
    code.textContent = WRITERS[language](requests, Boolean(storedKey()));
    copy.textContent = "Copy";
  }
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // over plain HTTP, only localhost has a clipboard
      copy.textContent = "Selected";
    }
  };
  const languages = segments({
    label: "Language",
    choices: Object.keys(WRITERS).map((name) => [name, name]),
    value: language,
    onchange(chosen) {
      language = chosen;
      write();
    },
  });

  const panel = h("section.card.request", { hidden: true }, heading("Request", languages, copy), code);
  panel.show = (...given) => {
    requests = given.filter(Boolean);
    panel.hidden = !requests.length;
    write();
  };
  return panel;
}
