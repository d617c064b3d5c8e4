// Train: drop a file, check how it was read, pick the target, watch it learn, and use the model.
// Opening a link only reads. Nothing is uploaded, started or deleted without a click.

import { send } from "../lib/api.js";
import { fill, h, keepingFocus } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { action, group, heading, layout, noticeBoard } from "../parts/layout.js";
import { requestPanel } from "../parts/request.js";
import { columnUses, withoutIdWarning } from "./train/columns.js";
import { dataCard } from "./train/data.js";
import { jobHistory } from "./train/history.js";
import { modelPanels } from "./train/model.js";
import { plan, recipeForm } from "./train/recipe.js";
import { runPanel } from "./train/run.js";
import { dataSource } from "./train/source.js";

export const title = "Train";
export const defaults = { dataset: "", target: "", columns: {}, recipe: {}, network: "", job: "" };

export function mount({ state, save, catalog, signal }) {
  const [run, model, data] = [h("div.stage"), h("div.stage"), h("div.stage")];
  const [target, planned, planNotices, request] = [h("div.stack"), h("div.stack"), noticeBoard(), requestPanel()];
  const planCard = h("section.card", { hidden: true }, heading("Plan"), planned);
  let watching, job, shownModel, training;
  let modelRequests = {};

  const source = dataSource({
    state,
    signal,
    onchoose() {
      Object.assign(state, { target: "", columns: {} });
      watch("");
    },
    onread: () => (start.disabled = data.ariaBusy = true),
    onchange: showData,
  });
  const nameOf = ({ spec }) => spec.name ?? [source.nameOf(spec.dataset), spec.target].filter(Boolean).join(" → ");
  const history = jobHistory({ state, signal, nameOf, onopen: open });
  const replan = live(validate, { result: planned, notices: planNotices, signal });
  const recipe = recipeForm(state, catalog, replan);

  function showData() {
    data.ariaBusy = null;
    const uses = columnUses(state, source.dataset, showData);
    keepingFocus(target, () => fill(target, uses?.targetMenu));
    keepingFocus(data, () => fill(data, dataCard(source, uses)));
    showModel();
    run.firstChild?.retitle();
    history.refresh();
    replan();
  }

  function jobRequest() {
    const { dataset, target, columns } = state;
    const uses = { target: target || undefined, columns: Object.keys(columns).length ? columns : undefined };
    return { path: "jobs", json: { dataset, ...uses, ...recipe.read() } };
  }

  /** As one script, in which the model is the one that the script trains. */
  function showRequests() {
    const using = Object.values(modelRequests);
    const isUploaded = training?.json?.dataset === state.dataset;
    const isChained =
      training && using.length && job.spec.dataset === state.dataset && (job.spec.target ?? "") === state.target;
    request.show(
      source.upload && { ...source.upload.request, makes: isUploaded && { name: "dataset", id: state.dataset } },
      training && { ...training, makes: isChained && { name: "job", id: job.id } },
      isChained && { path: `jobs/${job.id}/events`, quiet: true },
      ...using,
    );
  }

  async function validate(signal) {
    save();
    const isReady = Boolean(source.dataset && (state.target || !source.dataset.columns));
    start.disabled = !isReady || source.isReading;
    planCard.hidden ||= !isReady;
    training = isReady && jobRequest();
    showRequests();
    if (!isReady) return recipe.suggest({});
    const reply = await send({ ...training, path: "jobs/validate" }, signal);
    planCard.hidden = false;
    fill(planned, plan(reply));
    recipe.suggest(reply.spec);
    return withoutIdWarning(reply.warnings);
  }

  const start = action(".primary.large", "Train", planNotices, async () => {
    source.keep();
    const { id, spec } = await send(jobRequest(), signal);
    if (spec.dataset !== state.dataset) return void history.refresh();
    watch(id);
    run.scrollIntoView({ block: "nearest" });
  });
  start.disabled = true;

  /** Show the data that a job was trained on, used as it used them. */
  function adopt({ spec: { dataset, target, columns } }) {
    Object.assign(state, { target: target ?? "", columns: columns ?? {} });
    if (dataset === state.dataset) showData();
    else source.open(source.isGone(dataset) ? "" : dataset);
  }

  function open(chosen) {
    watch(chosen.id);
    adopt(chosen);
    run.scrollIntoView({ block: "nearest" });
  }

  function watch(id) {
    watching?.abort();
    watching = new AbortController();
    [state.job, job] = [id, undefined];
    function onjob(latest) {
      if (!job && !state.dataset && !source.upload) adopt(latest); // a link that names only the job
      job = latest;
      showModel();
      history.refresh();
    }
    fill(run, id !== "" && runPanel(id, { signal: AbortSignal.any([signal, watching.signal]), onjob, nameOf }));
    showModel();
    save();
  }

  function showModel() {
    const dataset = source.dataset?.id === job?.spec.dataset ? source.dataset : undefined;
    const wanted = job?.status === "succeeded" && `${job.id} ${dataset?.id}`;
    if (wanted === shownModel) return;
    shownModel = wanted;
    const asked = (modelRequests = {});
    function onask(operation, latest) {
      asked[operation] = latest;
      showRequests();
    }
    showRequests();
    fill(model, wanted && modelPanels(job, dataset, { signal: AbortSignal.any([signal, watching.signal]), onask }));
  }

  watch(state.job);
  source.open(state.dataset);
  return layout({
    picker: group(null, source.element, target, start, planNotices),
    controls: [group("Recipe", recipe.controls), history.element],
    stage: [run, model, data, planCard],
    rest: request,
  });
}
