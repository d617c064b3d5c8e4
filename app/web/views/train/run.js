// One job as it runs: its status, progress and curves, and the buttons that steer it.

import { events, get, send } from "../../lib/api.js";
import { fill, h, keepingFocus } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { duration, number, percent, whole } from "../../lib/numbers.js";
import "../../parts/chart.js";
import { action, figures, noticeBoard } from "../../parts/layout.js";

const MOVES = { queued: ["Pause", "Cancel"], running: ["Pause", "Cancel"], paused: ["Resume", "Cancel"] };
const RETRY_MS = 2000;

export const badge = (status) => h("span.badge", { "data-status": status }, status);

export const scores = ({ accuracy, f1, rmse, mae, r2 }) => ({
  Accuracy: accuracy != null && percent(accuracy),
  F1: f1 != null && number(f1, 3),
  RMSE: rmse != null && number(rmse),
  MAE: mae != null && number(mae),
  "R²": r2 != null && number(r2, 3),
});

function charts(epochs, lastEpoch, losses, quality) {
  const series = (named) =>
    Object.entries(named)
      .map(([label, field]) => ({ label, values: epochs.map((epoch) => epoch[field]) }))
      .filter(({ values }) => values.some((value) => value != null));
  const x = epochs.map(({ epoch }) => epoch);
  const frame = { x, xLabel: "epoch", xRange: [1, Math.max(2, lastEpoch)] };
  const scored = series({ accuracy: "accuracy", F1: "f1", RMSE: "rmse", MAE: "mae" });
  losses.show({ ...frame, yLabel: "Loss", series: series({ training: "train_loss", validation: "validation_loss" }) });
  if (!scored.length) return quality.show({ ...frame, yLabel: "Learning rate", series: series({ rate: "lr" }) });
  quality.show({
    ...frame,
    yLabel: "Validation scores",
    series: scored.map((one, index) => ({ ...one, color: index + 2, dashed: index > 0 })),
  });
}

/** `onjob(job)` hears the job each time that its status is read. `nameOf(job)` gives its title. */
export function runPanel(id, { signal, onjob, nameOf }) {
  const [title, status, moves] = [h("h2"), h("span", { role: "status" }), h("div.buttons")];
  const [bar, pace, summary] = [h("progress", { "aria-label": "Progress", value: 0 }), h("p.quiet.pace"), h("div")];
  const [losses, quality, notices] = [h("line-chart"), h("line-chart"), noticeBoard()];
  const result = h(
    "div.stack",
    h("div.heading", h("div.title", title, status), moves),
    bar,
    pace,
    summary,
    h("div.columns", losses, quality),
  );
  const path = `jobs/${encodeURIComponent(id)}`;
  const epochs = [];
  let job, progress;

  function draw() {
    const { epoch, step, samples_per_second: speed, seconds_left: left } = progress;
    const isOver = !MOVES[job.status];
    const seconds = epochs.reduce((sum, { seconds }) => sum + seconds, 0);
    const outlook = [
      speed && `${number(Math.round(speed))} samples a second`,
      left != null && `${duration(left)} left`,
    ];
    const facts = [
      `Epoch ${whole(epoch)} of ${whole(job.spec.epochs)}`,
      job.status === "running" && outlook,
      isOver && `${duration(seconds)} on ${job.spec.device}`,
      isOver && job.metrics && `kept the weights of epoch ${whole(job.metrics.epoch)}`,
    ];
    pace.textContent = facts.flat().filter(Boolean).join(" · ");
    bar.hidden = isOver;
    bar.value = step / (job.summary.steps_per_epoch * job.spec.epochs);

    const shown = (isOver && job.metrics) || epochs.at(-1);
    const { train_loss, validation_loss } = shown ?? {};
    const losing = {
      "Training loss": number(train_loss),
      "Validation loss": validation_loss != null && number(validation_loss),
    };
    fill(summary, figures({ ...scores(shown ?? {}), ...losing }));
    charts(
      epochs,
      isOver ? epochs.length : Math.min(job.spec.epochs, 10 * Math.ceil(epochs.length / 10 + 0.01)),
      losses,
      quality,
    );
  }

  function move(label) {
    return action("", label, notices, async () => {
      await send({ method: "POST", path: `${path}/${label.toLowerCase()}` }, signal);
      refresh();
    });
  }

  async function readJob(signal) {
    const isFirst = !job;
    job = await get(path, signal);
    progress = job.progress;
    panel.retitle();
    fill(status, badge(job.pause_requested ? "pausing" : job.status));
    keepingFocus(moves, () => fill(moves, MOVES[job.status]?.map(move)));
    draw();
    onjob(job);
    if (isFirst) follow();
    if (job.error) return [{ detail: job.error.detail, level: "error" }, ...job.warnings];
    return job.warnings;
  }
  const refresh = live(readJob, { result, notices, signal });

  /** Events are stored, so a stream that breaks is taken up where it left off. */
  async function follow(after = 0) {
    try {
      for await (const batch of events({ path: `${path}/events`, headers: { "Last-Event-ID": after } }, signal)) {
        for (const { id, event, data } of batch) {
          after = id;
          if (event === "epoch") epochs[data.epoch - 1] = data;
          if (event === "progress" && MOVES[job.status]) progress = data;
        }
        draw();
        if (batch.some(({ event }) => event === "status")) refresh();
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401 || error.status === 404) return notices.fail(error);
      notices.fail(new Error("The connection to the service was lost. Trying again…"));
      return setTimeout(() => follow(after), RETRY_MS);
    }
    if (MOVES[job.status]) setTimeout(() => refresh().then(() => MOVES[job.status] && follow(after)), RETRY_MS);
  }

  const panel = h("section.card.run", result, notices);
  panel.retitle = () => job && (title.textContent = nameOf(job));
  refresh();
  return panel;
}
