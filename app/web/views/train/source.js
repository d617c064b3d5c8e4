// Where the data comes from: a dropped file, read again whenever its options change, or a dataset that the service has.

import { get, send } from "../../lib/api.js";
import { fill, h, keepingFocus } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { select } from "../../parts/controls.js";
import { dropZone } from "../../parts/drop.js";
import { noticeBoard } from "../../parts/layout.js";

/** Of two files, the smaller is the labels of the other. */
function uploadRequest({ files, options }) {
  const written = JSON.stringify(options);
  const form = files.map((file, index) => [index && files.length === 2 ? "labels" : "file", file]);
  return { path: "datasets", form: written === "{}" ? form : [...form, ["options", written]] };
}

/** It calls `onchoose()` when the user chooses other data, `onread()` as a file is sent, and `onchange()` to be shown. */
export function dataSource({ state, signal, onchoose, onread, onchange }) {
  const [list, notices] = [h("div"), noticeBoard()];
  const zone = dropZone({
    label: "Drop a file, or choose one",
    hint: "CSV, Excel, Parquet, JSON, text, a zip or tar of images or texts, NPZ, or IDX with its labels",
    area: document,
    signal,
    onfiles(files) {
      onchoose();
      notices.warn();
      [source.dataset, state.dataset] = [undefined, ""];
      source.upload = { files: files.sort((a, b) => b.size - a.size) };
      source.reread({});
      onchange();
    },
  });
  const source = { element: h("div.stack", zone, list), notices, isReading: false };
  let names;

  /** A new reading replaces the last one, unless a job was started on that. */
  async function read(upload, signal) {
    const dataset = await send(upload.request, signal);
    const outdated = upload.spare;
    upload.spare = dataset.id;
    if (outdated) await send({ method: "DELETE", path: `datasets/${outdated}` }).catch(() => {}); // in use, or gone
    return dataset;
  }

  async function load(signal) {
    const [{ upload }, id] = [source, state.dataset];
    const request = upload?.request;
    let dataset;
    try {
      dataset = upload ? await read(upload, signal) : id && (await get(`datasets/${encodeURIComponent(id)}`, signal));
      return dataset?.warnings;
    } finally {
      const isWanted = request === source.upload?.request && (upload || id === state.dataset);
      if (isWanted && !signal.aborted) {
        if (upload) upload.wasRead = true;
        [source.dataset, source.isReading, state.dataset] = [dataset || undefined, false, dataset?.id ?? ""];
        await showList(signal).finally(onchange);
      }
    }
  }
  const refresh = live(load, { result: zone, notices, signal });

  async function showList(signal) {
    const { items } = await get("datasets?limit=1000", signal);
    names = new Map(items.map(({ id, name }) => [id, name]));
    const shelf = (group, isBuiltin) => ({
      group,
      choices: items.filter(({ builtin }) => builtin === isBuiltin).map(({ id, name }) => [id, name]),
    });
    const shelves = [shelf("Built in", true), shelf("Uploaded", false)].filter(({ choices }) => choices.length);
    const chosen = select({
      label: "Dataset",
      choices: [["", "None yet"], ...shelves],
      value: state.dataset,
      onchange: source.choose,
    });
    keepingFocus(list, () => fill(list, chosen));
  }

  source.isGone = (id) => names?.has(id) === false;
  source.nameOf = (id) => (names ? (names.get(id) ?? "deleted data") : "");

  /** Show a dataset that the service has. */
  source.open = (id) => {
    [source.upload, source.isReading, state.dataset] = [undefined, false, id];
    refresh();
  };
  source.choose = (id) => {
    onchoose();
    source.open(id);
  };
  source.reread = (options) => {
    Object.assign(source.upload, { options, request: uploadRequest({ ...source.upload, options }) });
    source.isReading = true;
    onread();
    refresh();
  };
  source.keep = () => source.upload && delete source.upload.spare;
  return source;
}
