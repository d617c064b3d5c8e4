// Train: drop a file, check how it was read, pick the target, watch it learn, and use the model.
// Opening a link only reads. Nothing is uploaded, started or deleted without a click.

import { send } from "../lib/api.js";
import { fill, h, keepingFocus } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { select } from "../parts/controls.js";
import { jsonEditor } from "../parts/editor.js";
import { action, group, heading, layout, noticeBoard } from "../parts/layout.js";
import { requestPanel } from "../parts/request.js";
import { dataCard } from "./train/data.js";
import { jobHistory } from "./train/history.js";
import { modelPanels } from "./train/model.js";
import { plan, recipeControls } from "./train/recipe.js";
import { runPanel } from "./train/run.js";
import { dataSource } from "./train/source.js";

export const title = "Train";
export const defaults = { dataset: "", target: "", exclude: [], recipe: {}, network: "", job: "" };

export function mount({ state, save, catalog, signal }) {
  const [run, model, data, targets, planned] = [
    h("div.stage"),
    h("div.stage"),
    h("div.stage"),
    h("div"),
    h("div.stack"),
  ];
  const [planNotices, request] = [noticeBoard(), requestPanel()];
  const planCard = h("section.card", { hidden: true }, heading("Plan"), planned);
  const asked = { upload: null, job: null, model: null };
  const onask = (name) => (given) => request.show(...Object.values(Object.assign(asked, { [name]: given })));
  let watching, job, shownModel;

  const source = dataSource({
    state,
    signal,
    onask: onask("upload"),
    onchange: showData,
    onchoose() {
      Object.assign(state, { target: "", exclude: [] });
      watch("");
    },
  });
  const nameOf = ({ spec }) => spec.name ?? [source.nameOf(spec.dataset), spec.target].filter(Boolean).join(" → ");
  const history = jobHistory({ state, signal, nameOf, onopen: open });

  function use(name, how) {
    state.exclude = [...state.exclude.filter((other) => other !== name), ...(how === "excluded" ? [name] : [])];
    if (how === "target") state.target = name;
    else if (state.target === name) state.target = "";
    showData();
  }

  function showData() {
    const names = source.dataset?.columns?.map(({ name }) => name);
    if (source.dataset) {
      if (!names?.includes(state.target)) state.target = source.dataset.target ?? "";
      state.exclude = state.exclude.filter((name) => names?.includes(name));
    }
    const useOf = (name) => (name === state.target ? "target" : state.exclude.includes(name) ? "excluded" : "input");
    const choices = names && [...(state.target ? [] : [["", "Choose a column"]]), ...names];
    const target =
      names && select({ label: "Target", choices, value: state.target, onchange: (name) => use(name, "target") });
    keepingFocus(targets, () => fill(targets, target));
    keepingFocus(data, () => fill(data, dataCard(source, { useOf, onuse: use })));
    showModel();
    run.firstChild?.retitle();
    history.refresh();
    replan();
  }

  function jobRequest() {
    const { dataset, target, exclude, recipe, network } = state;
    const columns = { target: target || undefined, exclude: exclude.length ? exclude : undefined };
    return {
      path: "jobs",
      json: { ...recipe, dataset, ...columns, network: network.trim() ? editor.read() : undefined },
    };
  }

  async function validate(signal) {
    save();
    const isReady = Boolean(source.dataset && (state.target || !source.dataset.columns));
    start.disabled = planCard.hidden = !isReady;
    onask("job")(isReady && jobRequest());
    if (!isReady) return;
    const reply = await send({ ...asked.job, path: "jobs/validate" }, signal);
    fill(planned, plan(reply));
    return reply.warnings;
  }
  const replan = live(validate, { result: planned, notices: planNotices, signal });

  const start = action(".primary.large", "Train", planNotices, async () => {
    source.keep();
    const { id, spec } = await send(jobRequest(), signal);
    if (spec.dataset !== state.dataset) return;
    watch(id);
    run.scrollIntoView({ block: "nearest" });
  });
  start.disabled = true;

  function open({ id, spec }) {
    Object.assign(state, { target: spec.target ?? "", exclude: spec.exclude ?? [] });
    watch(id);
    if (spec.dataset === state.dataset) showData();
    else source.open(source.has(spec.dataset) ? spec.dataset : "");
    run.scrollIntoView({ block: "nearest" });
  }

  function watch(id) {
    watching?.abort();
    watching = new AbortController();
    [state.job, job] = [id, undefined];
    function onjob(latest) {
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
    onask("model")(null);
    fill(
      model,
      wanted &&
        modelPanels(job, dataset, { signal: AbortSignal.any([signal, watching.signal]), onask: onask("model") }),
    );
  }

  const editor = jsonEditor({
    label: "Network as JSON",
    placeholder:
      'Chosen to suit the data. Or a list of layers:\n[{"type": "linear", "out_features": 64}, "relu", "linear"]',
    value: state.network,
    onchange(text) {
      state.network = text;
      replan();
    },
  });
  const network = h("details", { open: state.network !== "" }, h("summary", "A network of your own"), editor);

  watch(state.job);
  source.open(state.dataset);
  return layout({
    picker: group(null, source.element, targets, start, planNotices),
    controls: [group("Recipe", recipeControls(state.recipe, catalog, replan), network), history.element],
    stage: [run, model, data, planCard],
    rest: request,
  });
}
