// One job as it runs: its status, progress and curves, and the buttons that steer it.

import { download, events, get, send } from "../../lib/api.js";
import { fill, h, keepingFocus } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { counted, duration, number, percent, whole } from "../../lib/numbers.js";
import "../../parts/chart.js";
import { action, figures, noticeBoard } from "../../parts/layout.js";
import { withoutIdWarning } from "./columns.js";

const MOVES = { queued: ["Pause", "Cancel"], running: ["Pause", "Cancel"], paused: ["Resume", "Cancel"] };
const RETRY_MS = 2000;

export const badge = (status) => h("span.badge", { "data-status": status }, status);

export const scores = ({ accuracy, f1, rmse, mae, r2, perplexity }) => ({
  Perplexity: perplexity != null && number(perplexity, 3),
  Accuracy: accuracy != null && percent(accuracy),
  F1: f1 != null && number(f1, 3),
  RMSE: rmse != null && number(rmse),
  MAE: mae != null && number(mae),
  "R²": r2 != null && number(r2, 3),
});

function spansDecades(curves) {
  const values = curves.flatMap(({ values }) => values).filter(Number.isFinite);
  const extreme = (pick) => values.reduce((a, b) => pick(a, b), values[0]);
  return extreme(Math.min) > 0 && extreme(Math.max) > 100 * extreme(Math.min);
}

function drawCurves(job, epochs, losses, quality) {
  const series = (named, firstColor = 0) =>
    Object.entries(named)
      .map(([label, field], index) => ({
        label,
        color: firstColor + index,
        values: epochs.map((epoch) => epoch[field]),
      }))
      .filter(({ values }) => values.some((value) => value != null));
  const reach = MOVES[job.status] ? Math.min(job.spec.epochs, 10 * Math.floor(epochs.length / 10 + 1)) : epochs.length;
  const frame = { x: epochs.map(({ epoch }) => epoch), xLabel: "epoch", xRange: [1, Math.max(2, reach)] };
  const kept = job.status === "succeeded" && job.metrics.epoch < epochs.length;
  const show = (chart, yLabel, curves, rest) =>
    chart.show({
      ...frame,
      yLabel,
      series: curves,
      log: spansDecades(curves),
      mark: kept ? { x: job.metrics.epoch, label: "kept" } : undefined,
      ...rest,
    });

  show(losses, "Loss", series({ training: "train_loss", validation: "validation_loss" }));
  const [shares, errors] = [series({ accuracy: "accuracy", F1: "f1" }, 2), series({ RMSE: "rmse", MAE: "mae" }, 2)];
  for (const second of [shares[1], errors[1]]) if (second) second.dashed = true;
  if (errors.length) show(quality, "Validation error", errors);
  else if (!shares.length) show(quality, "Learning rate", series({ rate: "lr" }), { log: false });
  else show(quality, `Validation ${shares[1] ? "scores" : "accuracy"}`, shares, { spell: percent, log: false });
}

function story(job, { epoch, samples_per_second: speed, seconds_left: left }, epochs) {
  const { status, spec, metrics } = job;
  const place = epoch > 0 && `Epoch ${whole(epoch)} of ${whole(spec.epochs)}`;
  if (status === "queued") return [place, "Waiting for a free device"];
  if (status === "paused") return [place || "Not started"];
  if (status === "running")
    return [
      place || "Starting",
      speed && `${number(Math.round(speed))} samples a second`,
      left != null && `${duration(left)} left`,
    ];
  const seconds = epochs.reduce((sum, { seconds }) => sum + seconds, 0);
  const work = epochs.length > 0 && `${counted(epochs.length, "epoch")} in ${duration(seconds)} on ${spec.device}`;
  if (status !== "succeeded") return [work, "No model was kept"];
  return [
    work,
    epoch < spec.epochs && "Stopped once it no longer improved",
    `Kept the weights of epoch ${whole(metrics.epoch)}`,
  ];
}

/** `onjob(job)` hears the job each time that its status is read. `nameOf(job)` gives its title. */
export function runPanel(id, { signal, onjob, nameOf }) {
  const [title, status, buttons] = [h("h2"), h("span", { role: "status" }), h("div.buttons")];
  const [bar, pace, summary] = [h("progress", { "aria-label": "Progress", value: 0 }), h("p.quiet.pace"), h("div")];
  const [losses, quality, notices] = [h("line-chart"), h("line-chart"), noticeBoard()];
  const curves = h("div.columns", losses, quality);
  const result = h(
    "div.stack",
    { hidden: true },
    h("div.heading", h("div.title", title, status), buttons),
    bar,
    pace,
    summary,
    curves,
  );
  const path = `jobs/${encodeURIComponent(id)}`;
  const epochs = [];
  let job, progress, offered, frame;

  function draw() {
    pace.textContent = story(job, progress, epochs).filter(Boolean).join(" · ");
    bar.hidden = !MOVES[job.status];
    bar.value = progress.step / (job.summary.steps_per_epoch * job.spec.epochs);

    const shown = (job.status === "succeeded" && job.metrics) || epochs.at(-1);
    const spelled = (name) => shown[name] != null && number(shown[name]);
    fill(
      summary,
      shown &&
        figures({
          ...scores(shown),
          "Training loss": spelled("train_loss"),
          "Validation loss": spelled("validation_loss"),
        }),
    );
    curves.hidden = !epochs.length;
    drawCurves(job, epochs, losses, quality);
  }

  const move = (label) =>
    action("", label, notices, async () => {
      await send({ method: "POST", path: `${path}/${label.toLowerCase()}` }, signal);
      refresh();
    });
  const saver = (format) =>
    action("", `Curves as ${format.toUpperCase()}`, notices, () =>
      download({ path: `${path}/metrics?format=${format}`, saveAs: `curves.${format}` }, signal),
    );

  /** Buttons that stay on offer aren't rebuilt, which would swallow a click that is under way. */
  function offer(moves) {
    if (offered === String(moves)) return;
    offered = String(moves);
    keepingFocus(buttons, () => fill(buttons, moves?.map(move) ?? ["png", "csv"].map(saver)));
  }

  async function readJob(signal) {
    const isFirst = !job;
    job = await get(path, signal);
    progress = job.progress;
    result.hidden = false;
    panel.retitle();
    fill(status, badge(job.pause_requested ? "pausing" : job.status));
    offer(MOVES[job.status]);
    draw();
    onjob(job);
    if (isFirst) follow();
    return [...(job.error ? [{ ...job.error, level: "error" }] : []), ...withoutIdWarning(job.warnings)];
  }
  const refresh = live(readJob, { result, notices, signal });

  /** Events are stored, so a stream that breaks is taken up where it left off. */
  async function follow(after = 0) {
    let isOver = false;
    try {
      for await (const batch of events({ path: `${path}/events`, headers: { "Last-Event-ID": after } }, signal)) {
        for (const { id, event, data } of batch) {
          after = id;
          if (event === "epoch") epochs[data.epoch - 1] = data;
          if (event === "progress" && job.status === "running") progress = data;
          if (event === "status") isOver = !MOVES[data.status];
        }
        cancelAnimationFrame(frame); // a long history comes in many batches
        frame = requestAnimationFrame(draw);
        if (batch.some(({ event }) => event === "status")) refresh();
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401 || error.status === 404) return notices.fail(error);
    }
    if (!isOver) setTimeout(() => refresh().then(() => follow(after)), RETRY_MS);
  }

  const panel = h("section.card.run", result, notices);
  panel.retitle = () => job && (title.textContent = nameOf(job));
  refresh();
  return panel;
}
