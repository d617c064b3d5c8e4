// Shows the view that the URL names. A view exports its `title`, the `defaults` of its state, and `mount`.

import { get } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { readLink, viewName, writeLink } from "./lib/link.js";
import * as convolution from "./views/convolution.js";
import * as formulas from "./views/formulas.js";
import * as network from "./views/network.js";
import * as optimizers from "./views/optimizers.js";
import * as train from "./views/train.js";

const VIEWS = new Map(Object.entries({ formulas, convolution, optimizers, network, train }));
const tabs = new Map([...VIEWS].map(([name, view]) => [name, h("a", { href: `#${name}` }, view.title)]));
const main = document.querySelector("main");
let catalog, visit;

async function show() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const name = VIEWS.has(viewName()) ? viewName() : "formulas";
  const view = VIEWS.get(name);
  const state = readLink(view.defaults);
  for (const [other, tab] of tabs) tab.ariaCurrent = other === name ? "page" : null;
  document.title = `${view.title} · modelmath`;

  let timer;
  function save() {
    const link = writeLink(name, state, view.defaults);
    tabs.get(name).href = link;
    clearTimeout(timer); // browsers refuse to replace the URL as often as a slider moves
    timer = setTimeout(() => signal.aborted || history.replaceState(null, "", link), 150);
  }

  try {
    catalog ??= await get("catalog", signal);
    if (!signal.aborted) main.replaceChildren(view.mount({ state, save, catalog, signal }));
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(failure(name, error));
  }
}

function failure(name, error) {
  function startOver() {
    history.replaceState(null, "", `#${name}`);
    show();
  }
  return h(
    "section.card.failure",
    h("h2", catalog ? "This link can't be shown" : "The service didn't let the workbench start"),
    h("p", { role: "alert" }, error.message),
    h("button.primary", { onclick: catalog ? startOver : show }, catalog ? "Start over" : "Try again"),
  );
}

document.querySelector("nav").append(...tabs.values());
addEventListener("hashchange", show);
show();
