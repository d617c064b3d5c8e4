// The service's jobs, newest first.

import { get } from "../../lib/api.js";
import { fill, h, keepingFocus } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { group, noticeBoard } from "../../parts/layout.js";
import { badge, scores } from "./run.js";

const [PAGE, POLL_MS] = [8, 5000];

export function jobHistory({ state, signal, onopen, nameOf }) {
  const [result, notices] = [h("div.history"), noticeBoard()];
  let [limit, shown, timer] = [PAGE];

  function entry(job) {
    const [score] = Object.entries(scores(job.metrics ?? {})).filter(([, value]) => value);
    const when = new Date(job.created_at).toLocaleString("en", {
      month: "short",
      day: "numeric",
      hour: "numeric",
      minute: "2-digit",
    });
    return h(
      "button",
      { onclick: () => onopen(job), "aria-current": job.id === state.job && "true" },
      h("b", nameOf(job)),
      badge(job.status),
      h("small", [when, score?.join(" ")].filter(Boolean).join(" · ")),
    );
  }
  function older() {
    limit = Math.min(1000, limit * 4);
    refresh();
  }
  async function list(signal) {
    const { items, next } = await get(`jobs?limit=${limit}`, signal);
    clearTimeout(timer);
    if (items.some(({ status }) => status === "queued" || status === "running")) timer = setTimeout(refresh, POLL_MS);
    const look = JSON.stringify([state.job, items.map((job) => [job.id, job.status, nameOf(job)])]);
    if (look === shown) return; // rebuilding would swallow a click that is under way
    shown = look;
    const more = next && limit < 1000 && h("button.link", { onclick: older }, "Show older jobs");
    keepingFocus(result, () => fill(result, items.map(entry), more, !items.length && h("p.quiet", "None yet.")));
  }
  const refresh = live(list, { result, notices, signal });
  return { element: group("Jobs", result, notices), refresh };
}
