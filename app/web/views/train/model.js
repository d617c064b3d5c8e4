// A trained model: try it, score it, download it.

import { download, send } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { number, percent, range, whole } from "../../lib/numbers.js";
import { bind, slider, text } from "../../parts/controls.js";
import { dropZone } from "../../parts/drop.js";
import { action, figures, heading, meter, noticeBoard, table } from "../../parts/layout.js";
import { scores } from "./run.js";
import { rowForm, sketchPad, tensorForm } from "./samples.js";

const FORMATS = {
  safetensors: ["safetensors", "model.safetensors"],
  onnx: ["ONNX", "model.onnx"],
  python: ["Python package", "model.zip"],
};
const [MOST_CLASSES, MOST_ANSWERS, MOST_TYPED_NUMBERS] = [20, 100, 1024];

const spell = (prediction, isLabel) =>
  isLabel
    ? String(prediction)
    : [prediction]
        .flat(9)
        .map((value) => number(value, 5))
        .join(", ");

function oneAnswer({ predictions: [prediction], classes, probabilities }, target) {
  const likeliest = range(classes?.length ?? 0).sort((a, b) => probabilities[0][b] - probabilities[0][a]);
  const odds = (index) =>
    h("div", h("span", String(classes[index])), meter(probabilities[0][index], percent(probabilities[0][index])));
  return [
    figures({ [`Predicted ${target ?? (classes ? "class" : "value")}`]: spell(prediction, classes) }),
    classes && h("div.odds", likeliest.slice(0, 5).map(odds)),
  ];
}

function manyAnswers({ predictions, classes, probabilities, files, lines, columns: sent = {} }) {
  const places = Object.entries({ File: files, Line: !files || new Set(files).size < files.length ? lines : null });
  const keys = [...places.filter(([, cells]) => cells), ...Object.entries(sent)];
  if (!keys.length) keys.push(["Row", predictions.map((_, index) => index + 1)]);
  const rows = predictions
    .slice(0, MOST_ANSWERS)
    .map((prediction, index) => [
      ...keys.map(([, cells]) => String(cells[index] ?? "")),
      spell(prediction, classes),
      ...(classes ? [percent(Math.max(...probabilities[index]))] : []),
    ]);
  const columns = [...keys.map(([name]) => name), "Prediction", ...(classes ? ["Probability"] : [])];
  return [
    table({ label: "Predictions", columns, rows, numeric: [keys.length + 1] }),
    predictions.length > rows.length && h("p.quiet", `The first ${rows.length} of ${whole(predictions.length)}.`),
  ];
}

function sampleForm({ spec }, dataset, predict) {
  if (spec.columns) return rowForm(spec.columns, dataset ?? {}, predict);
  if (dataset?.kind !== "array" || dataset.shape.reduce((a, b) => a * b, 1) > MOST_TYPED_NUMBERS) return null;
  return (dataset.shape.length === 3 && dataset.shape[0] === 1 ? sketchPad : tensorForm)(dataset, predict);
}

function predictor(job, dataset, { signal, ask }) {
  const blank = h("p.quiet", "The prediction appears here.");
  const [result, notices] = [h("div.stack.answer", { "aria-live": "polite" }, blank), noticeBoard()];
  let body, picture;

  async function calculate(signal) {
    const { form, json } = body;
    if (!form && !json) return void fill(result, blank);
    const reply = await send(ask("predict", body), signal);
    const file = form?.length === 1 && form[0][1];
    URL.revokeObjectURL(picture);
    picture = file && /^image\/(png|jpeg|gif|webp|bmp)$/.test(file.type) && URL.createObjectURL(file);
    const save = () => download(ask("predict?format=csv", { form, saveAs: "predictions.csv" }), signal);
    fill(
      result,
      picture && h("img", { src: picture, alt: file.name }),
      reply.predictions.length === 1 ? oneAnswer(reply, job.spec.target) : manyAnswers(reply),
      form && action("", "Download as CSV", notices, save),
    );
    return reply.warnings;
  }
  const refresh = live(calculate, { result, notices, signal });
  function predict(given) {
    body = given;
    refresh();
  }
  const zone = dropZone({
    label: "Drop files to predict",
    hint: dataset?.kind === "images" ? "Pictures, or a zip of them" : "Laid out like the training data",
    onfiles: (files) => predict({ form: files.map((file) => ["file", file]) }),
    signal,
  });
  const sample = sampleForm(job, dataset, (json) => predict({ json }));
  return [h("div.trial", h("div.stack", sample, zone), result), notices];
}

function writer({ signal, ask }) {
  const json = { prompt: "", length: 200, temperature: 0.8, seed: 0 };
  const [result, notices] = [h("div.stack.answer", h("p.quiet", "What the model writes appears here.")), noticeBoard()];
  const tied = (name) => bind(json, name, () => {});
  const generate = action(".primary", "Generate", notices, async () => {
    json.seed++;
    const { prompt } = json;
    const reply = await send(ask("generate", { json: { ...json } }), signal);
    fill(result, h("p.written", { role: "status" }, h("b", prompt), reply.completion));
    return reply.warnings;
  });
  const controls = [
    text({ label: "Prompt", lines: 3, ...tied("prompt") }),
    slider({ label: "Length", min: 10, max: 1000, step: 10, ...tied("length") }),
    slider({ label: "Temperature", min: 0, max: 2, step: 0.05, ...tied("temperature") }),
  ];
  return [h("div.trial.writer", h("div.stack", controls, generate), result), notices];
}

function confusion({ classes, confusion_matrix: matrix }) {
  const rows = matrix.map((counts, index) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    return [
      h("b", String(classes[index])),
      ...counts.map((count) => h("span.heat", { "--share": count / total }, count ? whole(count) : "·")),
    ];
  });
  return h(
    "div.confusion",
    table({ label: "Confusion matrix", columns: ["Actual ↓ predicted →", ...classes.map(String)], rows }),
  );
}

function scorer(dataset, { signal, ask }) {
  const [result, notices] = [h("div.stack"), noticeBoard()];
  const json = { dataset: dataset.id };
  const saver = (format) =>
    action("", `Confusion matrix as ${format.toUpperCase()}`, notices, () =>
      download(ask(`evaluate?format=${format}`, { json, saveAs: `confusion.${format}` }), signal),
    );
  const score = action("", "Score it", notices, async () => {
    const reply = await send(ask("evaluate", { json }), signal);
    fill(
      result,
      figures({ Rows: whole(reply.rows), ...scores(reply), Loss: number(reply.loss) }),
      reply.classes?.length <= MOST_CLASSES && confusion(reply),
      reply.classes && h("div.buttons", ["png", "csv"].map(saver)),
    );
    return reply.warnings;
  });
  const caveat = h("p.quiet", "This includes the rows that it was trained on, so it flatters the model.");
  return h("section.card", heading("On the whole dataset", score), caveat, result, notices);
}

/** `dataset` is the job's own, unless that has been deleted. `onask(operation, request)` hears each request. */
export function modelPanels(job, dataset, { signal, onask }) {
  function ask(operation, rest) {
    const request = { path: `jobs/${job.id}/${operation}`, ...rest };
    onask(operation.split("?")[0], request);
    return request;
  }
  const notices = noticeBoard();
  const downloads = Object.entries(FORMATS).map(([format, [label, saveAs]]) =>
    action("", label, notices, () => download(ask(`export?format=${format}`, { saveAs }), signal)),
  );
  const isWriter = job.spec.task === "language_model";
  return [
    h("section.card", heading("Try it"), isWriter ? writer({ signal, ask }) : predictor(job, dataset, { signal, ask })),
    h("section.card", heading("Download the model", h("div.buttons", downloads)), notices),
    dataset && !isWriter && scorer(dataset, { signal, ask }),
  ];
}
