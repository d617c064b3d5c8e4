// A place to drop files. It is also a file input, for a click or the keyboard.

import { h } from "../lib/dom.js";

export function dropZone({ label, hint, onfiles }) {
  const input = h("input.unseen", { type: "file", multiple: true, "aria-label": label });
  const zone = h("label.drop", input, h("b", label), h("small", hint));
  const take = (files) => files.length && onfiles([...files]);

  input.onchange = () => {
    take(input.files);
    input.value = ""; // so that the same file can be chosen again
  };
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    take(event.dataTransfer.files);
  };
  return zone;
}
