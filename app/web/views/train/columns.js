// What a job does with each column of a table: the state's `target`, and in `columns` the uses that aren't the usual.

import { menu, select } from "../../parts/controls.js";

const USES = [
  ["target", "target"],
  { group: "An input, as", choices: ["number", "category", "text", "date"] },
  ["ignored", "left out"],
];

const usualUse = ({ type, distinct }) => (type === "id" || !distinct ? "ignored" : type);

/** The table shows which columns are left out, and its menus bring them back. */
export const withoutIdWarning = (warnings) => warnings.filter(({ code }) => code !== "ids_left_out");

/** Fit the state to a dataset. For a table, give the controls that change it, which call `changed`. */
export function columnUses(state, dataset, changed) {
  if (!dataset) return;
  const { columns = [] } = dataset;
  const names = columns.map(({ name }) => name);
  if (!names.includes(state.target)) state.target = dataset.target ?? "";
  const given = new Map(Object.entries(state.columns).filter(([, use]) => use !== "target"));
  const useOf = (column) => (column.name === state.target ? "target" : (given.get(column.name) ?? usualUse(column)));
  const unusual = columns.filter((column) => !["target", usualUse(column)].includes(useOf(column)));
  state.columns = Object.fromEntries(unusual.map((column) => [column.name, useOf(column)]));
  if (!names.length) return;

  function choose(name, use) {
    state.columns = { ...state.columns, [name]: use };
    if (use === "target") state.target = name;
    else if (state.target === name) state.target = "";
    changed();
  }
  return {
    useOf,
    hasTarget: state.target !== "",
    targetMenu: select({
      label: "Target",
      choices: [...(state.target ? [] : [["", "Choose a column"]]), ...names],
      value: state.target,
      onchange: (name) => choose(name, "target"),
    }),
    useMenu: (column) =>
      menu({
        "aria-label": `Use of ${column.name}`,
        choices: USES,
        value: useOf(column),
        onchange: (use) => choose(column.name, use),
      }),
  };
}
