// What to train with: controls for what the user decides, and a summary of what the service decided.

import { h } from "../../lib/dom.js";
import { pretty } from "../../lib/json.js";
import { compact, number, whole } from "../../lib/numbers.js";
import { bind, numberField, select } from "../../parts/controls.js";
import { figures } from "../../parts/layout.js";
import { specPicker } from "../../parts/spec-form.js";

export const TASKS = { classification: "Classification", regression: "Regression", language_model: "Language model" };

export function recipeControls(recipe, catalog, changed) {
  const amount = (name, label, step) =>
    numberField({ label, step, placeholder: "auto", ...bind(recipe, name, changed) });
  const spec = (name, label, entries, shown) =>
    specPicker({ label, entries, shown, none: "auto", ...bind(recipe, name, changed) });
  const task = bind(recipe, "task", changed);
  return [
    h(
      "div.fields",
      amount("epochs", "Epochs", 1),
      amount("batch_size", "Batch size", 1),
      amount("validation", "Validation share", "any"),
      amount("seed", "Seed", 1),
    ),
    select({
      label: "Task",
      choices: [["", "auto"], ...Object.entries(TASKS)],
      value: task.value,
      onchange: (value) => task.onchange(value || undefined),
    }),
    spec("optimizer", "Optimizer", catalog.optimizers, 1),
    spec("schedule", "Schedule", catalog.schedules, 0),
  ];
}

/** From the reply of `jobs/validate`. */
export function plan({ spec, summary, analysis }) {
  const rate = `${spec.optimizer.type} at ${number(spec.optimizer.lr, 2)}`;
  const layers = analysis.layers
    .slice(0, 60)
    .map(({ type, output_shape }) => h("span", type, h("small", output_shape.slice(1).join("×"))));
  return [
    figures({
      Task: TASKS[spec.task],
      Parameters: compact(analysis.parameter_count),
      "Training rows": whole(summary.train_rows),
      "Validation rows": whole(summary.validation_rows),
      Epochs: `${spec.patience ? "up to " : ""}${whole(spec.epochs)}`,
    }),
    h("div.tags", layers, analysis.layers.length > layers.length && "…"),
    h(
      "p.quiet",
      `Minimizes ${spec.loss.type} with ${rate}, on a ${spec.schedule.type} schedule, in batches of ${whole(spec.batch_size)}.`,
    ),
    h("details", h("summary", "The whole spec"), h("pre.listing", { tabindex: 0 }, pretty(spec))),
  ];
}
