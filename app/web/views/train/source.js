// Where the data comes from: a dropped file, read again whenever its options change, or a dataset that the service has.

import { get, send } from "../../lib/api.js";
import { fill, h, keepingFocus } from "../../lib/dom.js";
import { live } from "../../lib/live.js";
import { select } from "../../parts/controls.js";
import { dropZone } from "../../parts/drop.js";
import { noticeBoard } from "../../parts/layout.js";

function uploadRequest({ files: [file, labels], options }) {
  const written = JSON.stringify(options);
  const form = [["file", file], labels && ["labels", labels], written !== "{}" && ["options", written]];
  return { path: "datasets", form: form.filter(Boolean) };
}

/** `onchange()` is called when `dataset` or `upload` has changed, and `onchoose()` before, if the user chose other data. */
export function dataSource({ state, signal, onchoose, onchange, onask }) {
  const [list, notices] = [h("div"), noticeBoard()];
  const zone = dropZone({
    label: "Drop a file, or choose one",
    hint: "CSV, Excel, Parquet, text, a zip of images, NPZ, or IDX with its labels",
    onfiles(files) {
      onchoose();
      source.upload = { files: files.sort((a, b) => b.size - a.size), options: {} }; // labels are the smaller file
      refresh();
    },
  });
  const source = { element: h("div.stack", zone, list), notices, dataset: undefined, upload: undefined };

  let names = new Map();

  async function read(upload, signal) {
    const request = uploadRequest(upload);
    onask(request);
    const dataset = await send(request, signal);
    const outdated = upload.spare;
    upload.spare = dataset.id;
    if (outdated) await send({ method: "DELETE", path: `datasets/${outdated}` });
    return dataset;
  }

  async function load(signal) {
    const { upload } = source;
    const id = state.dataset;
    const isWanted = () => upload === source.upload && (upload || id === state.dataset);
    let dataset;
    try {
      if (!upload) onask(null);
      dataset = upload ? await read(upload, signal) : id && (await get(`datasets/${encodeURIComponent(id)}`, signal));
      return dataset?.warnings;
    } finally {
      if (isWanted() && !signal.aborted) {
        source.dataset = dataset || undefined;
        state.dataset = dataset?.id ?? "";
        await showList(signal);
        onchange();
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

  source.has = (id) => names.has(id);
  source.nameOf = (id) => names.get(id) ?? "deleted data";

  /** Show a dataset that the service has. */
  source.open = (id) => {
    source.upload = undefined;
    state.dataset = id;
    refresh();
  };
  source.choose = (id) => {
    onchoose();
    source.open(id);
  };
  source.reread = (options) => {
    source.upload.options = options;
    refresh();
  };
  /** Once a job uses a reading of the file, a new reading no longer replaces it. */
  source.keep = () => source.upload && delete source.upload.spare;
  return source;
}
