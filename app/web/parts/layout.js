// The frame of a view, and the plain pieces that results are shown in.

import { fill, h } from "../lib/dom.js";

/** Controls beside results. On a phone it is one column: `picker`, `stage`, `controls`, `rest`. */
export function layout({ picker, controls, stage, rest }) {
  return h(
    "div.view",
    h("div.side", h("div.picker", picker), h("div.controls", controls)),
    h("div.body", h("div.stage", stage), h("div.rest", rest)),
  );
}

export const group = (title, ...content) => h("section.group", title && h("h2", title), content);
export const heading = (title, ...extras) => h("div.heading", h("h2", title), extras);

/** Text from the service, with `backticks` as code. */
export const prose = (text) => text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export function math(latex) {
  const element = h("span.math");
  temml.render(String.raw`\displaystyle ${latex}`, element, { wrap: "none" });
  return element;
}

/** Headline figures, from `{label: value}`. */
export function figures(values) {
  const shown = Object.entries(values).filter(([, value]) => value != null && value !== false);
  return h(
    "dl.figures",
    shown.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}

/** `columns` are headings; those whose index is in `numeric` align right. A row is cells, or `{cells, ...attributes}`. */
export function table({ label, columns, rows, numeric = [] }) {
  const cell = (tag) => (content, index) => h(numeric.includes(index) ? `${tag}.numeric` : tag, {}, content);
  const row = ({ cells, ...attributes }) => h("tr", attributes, cells.map(cell("td")));
  const body = rows.map((given) => row(Array.isArray(given) ? { cells: given } : given));
  return h(
    "div.table",
    { tabindex: 0, role: "region", "aria-label": label },
    h("table", h("thead", h("tr", columns.map(cell("th")))), h("tbody", body)),
  );
}

export const meter = (share, text) => h("span.meter", { "--share": share || 0 }, h("span", text), h("i"));

/** Where a result's warnings, or the reason that it has none, are shown. */
export function noticeBoard() {
  const board = h("div.notices", { "aria-live": "polite" });
  const notice = (level, text) =>
    h(`p.notice.${level}`, prose(text.replace(/^[a-z](?=[a-z]* )/, (a) => a.toUpperCase())));
  return Object.assign(board, {
    warn(warnings = []) {
      const levels = new Map(warnings.map(({ detail, level = "warning" }) => [detail, level]));
      fill(
        board,
        [...levels].map(([detail, level]) => notice(level, detail)),
      );
    },
    fail: (error) => fill(board, notice("error", error.message)),
  });
}

/** A button for work that takes a while: it runs once at a time, and puts a failure on `notices`. */
export function action(selector, label, notices, work) {
  const button = h(`button${selector}`, { type: "button" }, label);
  button.onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = true;
    try {
      notices.warn(await work());
    } catch (error) {
      notices.fail(error);
    }
    button.ariaBusy = null;
  };
  return button;
}
