// A place to drop files. It is also a file input, for a click or the keyboard.

import { h } from "../lib/dom.js";

/** Files dropped anywhere on `area` count, which by default is the zone itself. */
export function dropZone({ label, hint, onfiles, area, signal }) {
  const input = h("input.unseen", { type: "file", multiple: true, "aria-label": label });
  const zone = h("label.drop", input, h("b", label), h("small", hint));
  const take = (files) => files.length && onfiles([...files]);

  input.onchange = () => {
    take(input.files);
    input.value = ""; // so that the same file can be chosen again
  };
  function drag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  }
  for (const type of ["dragover", "dragleave", "drop"]) (area ?? zone).addEventListener(type, drag, { signal });
  return zone;
}
