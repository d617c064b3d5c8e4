// The API key. It stays in this tab's session storage, and never reaches the URL or a snippet.

import { h } from "./dom.js";

let asking;

export const storedKey = () => sessionStorage.getItem("key");

/** Resolve to whether a key was entered. Requests that are refused at the same time share one dialog. */
export function askForKey() {
  return (asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
    const dialog = h(
      "dialog.card",
      { "aria-label": "API key" },
      h(
        "form.stack",
        { method: "dialog" },
        h("h2", "This service needs its key"),
        h("p.quiet", "It is the value of ", h("code", "MODELMATH_API_KEY"), ", or the one printed at start-up."),
        storedKey() && h("p.notice.error", { role: "alert" }, "That key was refused."),
        h("label.field", h("span", "Key"), input),
        h("button.primary", { value: "entered" }, "Continue"),
      ),
    );
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", input.value.trim());
      dialog.remove();
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    document.body.append(dialog);
    dialog.showModal();
  }));
}
