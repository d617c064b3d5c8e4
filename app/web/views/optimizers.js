// Optimizers: click a start on the contours, and race several, each on its own schedule.

import { send } from "../lib/api.js";
import { fill, h, keepingFocus, prefersStillness, set } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { number } from "../lib/numbers.js";
import "../parts/chart.js";
import { bind, numberField, slider } from "../parts/controls.js";
import { seriesColor } from "../parts/figure.js";
import { group, layout, math, noticeBoard, table } from "../parts/layout.js";
import { sightOf } from "../parts/map.js";
import { requestPanel } from "../parts/request.js";
import { entryOf, exampleSpec, specPicker } from "../parts/spec-form.js";

export const title = "Optimizers";
export const defaults = {
  objective: { type: "himmelblau" },
  start: sightOf({ type: "himmelblau" }).start,
  runners: [
    { optimizer: { type: "sgd", lr: 0.002 } },
    { optimizer: { type: "momentum", lr: 0.02 } },
    { optimizer: { type: "adam", lr: 0.2 }, schedule: { type: "cosine" } },
  ],
  steps: 150,
  noise: 0,
  zoom: 1,
};

const MOST_RUNNERS = 6; // as many as there are colours
const RACE_MS = 2500;

/** A request has one schedule, so runners share a request when they share that. */
function heats({ runners, objective, start, steps, noise }) {
  const bySchedule = Map.groupBy(runners.keys(), (index) => JSON.stringify(runners[index].schedule));
  return [...bySchedule.values()].map((indices) => {
    const optimizers = indices.map((index) => runners[index].optimizer);
    const { schedule } = runners[indices[0]];
    const json = { optimizers, schedule, objective, start, steps, noise_std: noise || undefined };
    return { indices, path: "optimizers/simulate", json };
  });
}

const nameOf = ({ optimizer, schedule }) => (schedule ? `${optimizer.type} + ${schedule.type}` : optimizer.type);

/** A diverging run leaves through the top, where it would otherwise flatten the others. */
function lossChart(runs) {
  const first = runs[0].loss[0];
  const log = first > 0 && runs.every(({ loss }) => !loss.some((value) => value < 0));
  const reach = 10 * Math.abs(first) || 1;
  const yRange = (min, max) => [Math.max(min, log ? first * 1e-10 : -reach), Math.min(max, log ? 10 * reach : reach)];
  return { yLabel: "Loss", log, yRange, series: runs.map(({ label, loss }) => ({ label, values: loss })) };
}

const rateChart = (runs) => ({
  yLabel: "Learning rate",
  log: true,
  yRange: (min, max) => [Math.max(min, max / 1e4), max],
  series: runs.map(({ label, lr }) => ({ label, values: lr })),
});

function standings(runs, step) {
  const rows = runs.map(({ label, loss, trajectory, diverged_at }, index) => [
    h("span.runner", h("i.swatch", { "--color": seriesColor(index) }), label),
    diverged_at !== null && step >= diverged_at ? "diverged" : number(loss[step], 3),
    ...trajectory[step].map((value) => number(value, 3)),
  ]);
  return table({ label: "Standings", columns: ["Runner", "Loss", "x", "y"], rows, numeric: [1, 2, 3] });
}

export function mount({ state, save, catalog, signal }) {
  const [map, losses, rates] = [h("objective-map"), h("line-chart"), h("line-chart")];
  const [formula, board, runners, origin] = [h("div.equation"), h("div"), h("div"), h("div.fields")];
  const clock = h("input", { type: "range", min: 0, "aria-label": "Step shown" });
  const [time, notices, request] = [h("span.quiet.time"), noticeBoard(), requestPanel()];
  const player = h("div.player", h("button", { onclick: race }, "Replay"), clock, time);
  const result = h("div.race", h("div.stack", map, player, board), h("div.stack", losses, rates));
  let runs, frame;
  let shouldRace = !prefersStillness();

  function showStep(step) {
    cancelAnimationFrame(frame);
    set(clock, { "--share": step / clock.max }).value = step;
    time.textContent = `step ${step}`;
    map.show({ until: step });
    fill(board, standings(runs, step));
  }
  clock.oninput = () => runs && showStep(clock.valueAsNumber);

  function race() {
    const began = performance.now();
    (function tick() {
      const share = Math.min(1, (performance.now() - began) / RACE_MS);
      if (runs) showStep(Math.round(share ** 2 * clock.max)); // slow at first, where the most happens
      if (share < 1 && !signal.aborted) frame = requestAnimationFrame(tick);
    })();
  }

  async function calculate(signal) {
    save();
    const asked = structuredClone(state);
    const requests = heats(asked);
    request.show(...requests);
    const surface = map.load(asked.objective, asked.zoom, signal);
    const [, ...replies] = await Promise.all([surface, ...requests.map((heat) => send(heat, signal))]);
    runs = [];
    requests.forEach(({ indices }, heat) =>
      indices.forEach(
        (index, lane) => (runs[index] = { ...replies[heat].runs[lane], label: nameOf(asked.runners[index]) }),
      ),
    );

    const x = replies[0].step;
    losses.show({ x, xLabel: "step", ...lossChart(runs) });
    rates.show({ x, xLabel: "step", ...rateChart(runs) });
    map.show({ paths: runs.map(({ trajectory }) => trajectory) });
    fill(formula, math(`f = ${entryOf(catalog.objectives, asked.objective).formula}`));
    clock.max = asked.steps;
    if (shouldRace) race();
    else showStep(asked.steps);
    shouldRace = false;
    return replies.flatMap((reply) => reply.warnings);
  }
  const refresh = live(calculate, { result, notices, signal });

  function moved() {
    map.show({ start: state.start });
    refresh();
  }
  function moveStart(start) {
    state.start = start;
    fill(
      origin,
      ["Start x", "Start y"].map((label, axis) => numberField({ label, ...bind(start, axis, moved) })),
    );
    moved();
  }
  map.onpick = moveStart;
  map.addEventListener("click", () => (shouldRace = !prefersStillness()));

  function runnerControls(runner, index) {
    const optimizer = specPicker({
      label: `Optimizer ${index + 1}`,
      entries: catalog.optimizers,
      start: (entry) => ({ ...exampleSpec(entry), lr: runner.optimizer.lr }),
      shown: 1,
      ...bind(runner, "optimizer", refresh),
    });
    const schedule = specPicker({
      label: `Schedule ${index + 1}`,
      entries: catalog.schedules,
      none: "none",
      shown: 0,
      omit: ["unit"],
      ...bind(runner, "schedule", refresh),
    });
    const onclick = () => showRunners(state.runners.toSpliced(index, 1));
    const remove =
      state.runners.length > 1 &&
      h("button.link.remove", { onclick, "aria-label": `Remove optimizer ${index + 1}` }, "Remove");
    return h("section.group.lane", { "--color": seriesColor(index) }, optimizer, schedule, remove);
  }

  function showRunners(list) {
    state.runners = list.slice(0, MOST_RUNNERS);
    const add = () => showRunners([...state.runners, { optimizer: { type: "rmsprop", lr: 0.05 } }]);
    const more = list.length < MOST_RUNNERS && group(null, h("button", { onclick: add }, "Add an optimizer"));
    keepingFocus(runners, () => fill(runners, state.runners.map(runnerControls), more));
    refresh();
  }

  const objective = specPicker({
    label: "Objective",
    entries: catalog.objectives,
    value: state.objective,
    onchange(spec) {
      const isNew = spec.type !== state.objective.type;
      state.objective = spec;
      moveStart(isNew ? [...sightOf(spec).start] : state.start);
    },
  });
  const course = group(
    "Course",
    origin,
    slider({ label: "Steps", min: 10, max: 2000, step: 10, strict: true, ...bind(state, "steps", refresh) }),
    slider({ label: "Gradient noise", min: 0, max: 20, step: 0.1, ...bind(state, "noise", refresh) }),
    slider({ label: "Zoom", min: 0.1, max: 10, step: 0.05, scale: "log", ...bind(state, "zoom", refresh) }),
  );
  if (!state.runners.length || state.start.length !== 2 || !state.start.every(Number.isFinite)) {
    throw new Error("A race needs an optimizer, and a start of two numbers.");
  }
  showRunners(state.runners);
  moveStart(state.start);
  return layout({
    picker: group(null, objective),
    controls: [runners, course],
    stage: h(
      "section.card",
      h("div.heading", formula, h("span.quiet", "Click the map to start there")),
      result,
      notices,
    ),
    rest: request,
  });
}
