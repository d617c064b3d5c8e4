// What to train with: controls for what the user decides, and a summary of what the service decided.

import { h } from "../../lib/dom.js";
import { pretty } from "../../lib/json.js";
import { compact, number, whole } from "../../lib/numbers.js";
import { bind, numberField, select } from "../../parts/controls.js";
import { jsonEditor } from "../../parts/editor.js";
import { figures } from "../../parts/layout.js";
import { specPicker } from "../../parts/spec-form.js";

const TASKS = { classification: "Classification", regression: "Regression", language_model: "Language model" };

const AMOUNTS = [
  ["epochs", "Epochs", 1],
  ["batch_size", "Batch size", 1],
  ["validation", "Validation share", "any"],
  ["seed", "Seed", 1],
];

/** `controls` for the state's `recipe` and `network`. `read()` gives their part of a job. */
export function recipeForm(state, catalog, changed) {
  const tied = (name) => bind(state.recipe, name, changed);
  const amounts = AMOUNTS.map(([name, label, step]) =>
    numberField({ label, step, placeholder: "auto", ...tied(name) }),
  );
  const spec = (name, label, shown) =>
    specPicker({ label, entries: catalog[`${name}s`], shown, none: "auto", ...tied(name) });
  const editor = jsonEditor({
    label: "Network as JSON",
    placeholder: 'A list of layers, such as\n[{"type": "linear", "out_features": 64}, "relu", "linear"]',
    ...bind(state, "network", changed),
  });
  const controls = [
    h("div.fields.pairs", amounts),
    select({
      label: "Task",
      choices: [["", "auto"], ...Object.entries(TASKS)],
      value: state.recipe.task,
      onchange: (value) => tied("task").onchange(value || undefined),
    }),
    spec("optimizer", "Optimizer", 1),
    spec("schedule", "Schedule", 0),
    spec("average", "Average of the weights", 1),
    h("details", { open: state.network !== "" }, h("summary", "A network of your own"), editor),
  ];
  return {
    controls,
    read: () => ({ ...state.recipe, ...(state.network.trim() && { network: editor.read() }) }),
    /** Show in each empty box what the service chose. */
    suggest(chosen) {
      AMOUNTS.forEach(([name], index) => {
        amounts[index].querySelector("input").placeholder = name in chosen ? `auto: ${chosen[name]}` : "auto";
      });
    },
  };
}

/** From the reply of `jobs/validate`. */
export function plan({ spec, summary, analysis }) {
  const rows = spec.task === "language_model" ? "passages" : "rows";
  const rate = `${spec.optimizer.type} at ${number(spec.optimizer.lr, 2)}`;
  const layers = analysis.layers
    .slice(0, 60)
    .map(({ type, output_shape }) => h("span", type, h("small", output_shape.slice(1).join("×"))));
  return [
    figures({
      Task: TASKS[spec.task],
      Parameters: compact(analysis.parameter_count),
      [`Training ${rows}`]: whole(summary.train_rows),
      [`Validation ${rows}`]: whole(summary.validation_rows),
      [spec.validation === "folders" ? "Left out" : "Without a target"]: summary.skipped_rows > 0 && whole(summary.skipped_rows),
      Epochs: `${spec.patience ? "up to " : ""}${whole(spec.epochs)}`,
    }),
    h("div.tags", layers, analysis.layers.length > layers.length && "…"),
    h(
      "p.quiet",
      `Minimizes ${spec.loss.type} with ${rate}, in batches of ${whole(spec.batch_size)}. The schedule is ${spec.schedule.type}.`,
    ),
    h("details", h("summary", "The whole spec"), h("pre.listing", { tabindex: 0 }, pretty(spec))),
  ];
}
