// How each kind in the catalog becomes a curve.
// `inputs` are the sliders besides the spec's own, `request` asks for the numbers, and `plot` says how to chart them.

import { number, range, round, spaced, whole } from "../../lib/numbers.js";
import { fromZero } from "../../parts/chart.js";
import { sightOf } from "../../parts/map.js";

const REACH = { label: "Input range ±", value: 5, min: 0.5, max: 20, step: 0.5 };
const steps = (value, max) => ({ label: "Steps", value, min: 2, max, strict: true });
const around = (reach) => ({ start: -reach, stop: reach, count: 401 });

const activations = {
  title: "Activations",
  first: "elu",
  omit: ["dim", "num_parameters"],
  inputs: () => ({ reach: REACH }),
  // The softmax family needs a rival: each x is paired with a 0.
  request: (activation, { reach }, entry) => ({
    activation,
    input: entry.parameters.some(({ name }) => name === "dim") ? againstZero(around(reach)) : around(reach),
  }),
  plot: (reply, { input }) => ({
    ...axisOf(input, "x"),
    yLabel: "Value",
    origin: true,
    yRange: fromZero,
    series: [
      { label: "output", values: firsts(reply.output) },
      { label: "derivative", values: firsts(reply.derivative), dashed: true },
    ],
  }),
};

const againstZero = (span) => spaced({ ...span, count: 81 }).map((x) => [round(x, 6), 0]);
const firsts = (rows) => rows.map((row) => row[0] ?? row);
const axisOf = (input, name) =>
  Array.isArray(input)
    ? { x: firsts(input), xLabel: `${name}, beside a second input of 0` }
    : { x: spaced(input), xLabel: name };

const TARGETS = {
  share: { value: 1, min: 0, max: 1, step: 0.05 },
  sign: { value: 1, min: -1, max: 1, step: 2 },
  quantity: { value: 0, min: -5, max: 5, step: 0.1 },
};

const losses = {
  title: "Losses",
  first: "huber",
  omit: ["reduction", "ignore_index"],
  inputs: ({ target_form, follows }) => ({
    ...(target_form !== "index" && { target: { label: "Target", ...TARGETS[target_form] } }),
    ...(follows !== "sigmoid" && { reach: REACH }),
  }),
  request(spec, { reach, target }, { target_form, follows }) {
    const ends = { sigmoid: { start: 0.02, stop: 0.98 }, log_softmax: { stop: 0 } }[follows];
    const input = { ...around(reach), ...ends };
    const loss = { ...spec, reduction: "none" };
    if (target_form === "index") return { loss, input: againstZero(input), target: againstZero(input).map(() => 0) };
    return { loss, input, target: { start: target, stop: target, count: input.count } };
  },
  plot: (reply, { input }, { follows }) => ({
    ...axisOf(input, { sigmoid: "probability", log_softmax: "log-probability" }[follows] ?? "prediction x"),
    yLabel: "Value",
    origin: true,
    yRange: fromZero,
    series: [
      { label: "loss", values: reply.output },
      { label: "gradient", values: firsts(reply.gradient), dashed: true },
    ],
  }),
};

const fan = (label, value) => ({ label, value, min: 2, max: 512, strict: true });

const initializers = {
  title: "Initializers",
  first: "kaiming_normal",
  inputs: () => ({ inputs: fan("Inputs (fan in)", 256), outputs: fan("Outputs (fan out)", 128) }),
  request: (initializer, { inputs, outputs }) => ({ initializer, shape: [outputs, inputs], bins: 61 }),
  plot({ histogram: { edges, counts }, expected, observed }) {
    // The axis moves in jumps, so that the histogram is seen to widen.
    const reach = 2 ** Math.ceil(Math.log2(Math.max(-edges[0], edges.at(-1)) * 1.02));
    return {
      x: counts.map((_, i) => (edges[i] + edges[i + 1]) / 2),
      xLabel: "weight",
      xRange: [-reach, reach],
      yLabel: "Count",
      yRange: fromZero,
      series: [{ label: "weights", values: counts, kind: "bars" }],
      figures: {
        "Expected std": number(expected.std),
        "Observed std": number(observed.std),
        "Expected mean": number(expected.mean),
        "Observed mean": number(observed.mean, 2),
        Weights: whole(counts.reduce((sum, count) => sum + count)),
      },
    };
  },
};

const optimizers = {
  title: "Optimizers",
  first: "adam",
  start: { lr: 0.1 },
  inputs: () => ({ steps: steps(100, 1000), ratio: { label: "Curvature ratio", value: 10, min: 1, max: 50 } }),
  request: (optimizer, { steps, ratio }) => ({
    optimizers: [optimizer],
    objective: {
      type: "quadratic",
      matrix: [
        [ratio, 0],
        [0, 1],
      ],
    },
    start: [1, -1],
    steps,
  }),
  plot: ({ step, runs: [{ trajectory }] }) => ({
    x: step,
    xLabel: "step",
    yLabel: "Two weights in a bowl",
    origin: true,
    yRange: (min, max) => [Math.max(min, -3), Math.min(max, 3)],
    series: ["steep", "shallow"].map((label, axis) => ({
      label: `${label} axis`,
      values: trajectory.map((w) => w[axis]),
    })),
  }),
};

const schedules = {
  title: "Schedules",
  first: "cosine_restarts",
  omit: ["unit"],
  inputs: () => ({
    lr: { label: "Base rate", value: 0.1, min: 1e-5, max: 1, step: 0.05, scale: "log" },
    steps: steps(60, 1000),
  }),
  request: (schedule, { lr, steps }, { example }) => ({
    schedule,
    lr,
    steps,
    // A schedule that watches a metric gets one that improves for a third of the run.
    metrics: example.body.metrics && range(steps).map((step) => Math.max(0, Math.ceil(steps / 3) - step) + 1),
  }),
  plot: ({ lr }) => ({
    x: range(lr.length),
    xLabel: "step",
    yLabel: "Learning rate",
    yRange: fromZero,
    series: [{ label: "rate", values: lr, kind: "steps" }],
  }),
};

const jitter = (step) => ((Math.abs(Math.sin(step * 12.9898 + 1)) * 43758.5453) % 1) - 0.5;

const averages = {
  title: "Averages",
  first: "ema",
  inputs: () => ({ steps: steps(120, 1000), noise: { label: "Noise", value: 1, min: 0, max: 3, step: 0.1 } }),
  request: (average, { steps, noise }) => ({
    average,
    input: range(steps).map((step) => Number(((step < steps / 2 ? 3 : 1) + noise * jitter(step)).toFixed(2))),
  }),
  plot: ({ output }, { input }) => ({
    x: range(input.length),
    xLabel: "step",
    yLabel: "Value",
    yRange: fromZero,
    series: [
      { label: "series", values: input, kind: "dots", color: 1 },
      { label: "average", values: output, color: 0 },
    ],
  }),
};

const objectives = {
  title: "Objectives",
  first: "rosenbrock",
  inputs: () => ({ zoom: { label: "Zoom", value: 1, min: 0.1, max: 10, step: 0.05, scale: "log" } }),
  request: (objective) => ({
    optimizers: [{ type: "adam", lr: 0.1 }],
    objective,
    start: sightOf(objective).start,
    steps: 300,
  }),
};

export const CURVES = new Map(
  Object.entries({ activations, losses, initializers, optimizers, schedules, averages, objectives }),
);
