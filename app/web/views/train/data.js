// How a dataset was read, with the controls that correct it.

import { h } from "../../lib/dom.js";
import { bytes, counted, shape, whole } from "../../lib/numbers.js";
import { figures, group, heading, table } from "../../parts/layout.js";
import { readingOptions } from "./reading.js";

export const MOST_COLUMNS = 60;
const MOST_CLASSES = 40;
const SAMPLES = {
  iris: "Name a flower from four measurements",
  digits: "Read digits, then draw your own",
  diabetes: "Predict a quantity from ten readings",
};

function overview({ kind, rows, columns, shape: sizes, classes, characters, skipped_rows, splits }) {
  const more = classes?.length - MOST_CLASSES;
  return [
    figures({
      [{ images: "Images", text: "Lines" }[kind] ?? "Rows"]: whole(rows),
      Columns: columns && whole(columns.length),
      Characters: characters && whole(characters),
      Shape: sizes && shape(sizes),
      Classes: classes && whole(classes.length),
      "In the training folder": splits && whole(splits.train),
      Skipped: skipped_rows > 0 && whole(skipped_rows),
    }),
    classes &&
      h(
        "div.tags",
        classes.slice(0, MOST_CLASSES).map((label) => h("span", String(label))),
        more > 0 && `and ${whole(more)} more`,
      ),
  ];
}

/** The first rows, under each column's use. */
function firstRows({ columns, preview }, { useOf, useMenu, hasTarget }) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const head = (column) =>
    h(
      "div.column",
      { "data-use": useOf(column) },
      h("b", { title: column.name }, column.name),
      useMenu(column),
      h("span", `${whole(column.distinct)} distinct`, column.type === "id" && ", an id"),
      h(column.missing ? "span.missing" : "span", `${whole(column.missing)} missing`),
    );
  const cell = (value, index) =>
    h("span.value", { "data-use": useOf(shown[index]) }, value ?? h("i.missing", "missing"));
  return [
    !hasTarget && h("p.notice.next", "Choose the target: the column that the model should predict."),
    table({
      label: "First rows",
      columns: shown.map(head),
      rows: preview.map((row) => row.slice(0, shown.length).map(cell)),
    }),
    columns.length > shown.length && h("p.quiet", `The first ${shown.length} of ${counted(columns.length, "column")}.`),
  ];
}

const firstLines = ({ preview }) =>
  h("pre.listing", { tabindex: 0, role: "region", "aria-label": "First lines" }, preview.join("\n"));

function welcome({ choose, notices }) {
  const sample = ([id, about]) => h("button", { onclick: () => choose(id) }, h("b", id), h("small", about));
  return h(
    "section.card.welcome",
    h("h2.name", "Train a model on your own data"),
    h(
      "p.quiet",
      "Drop a table, a text or a zip of images. The network and the recipe are chosen to suit it, and you can change both. Or start with one of these:",
    ),
    h("div.samples", Object.entries(SAMPLES).map(sample)),
    notices,
  );
}

/** What a `dataSource` holds. A table comes with its `columnUses`. */
export function dataCard(source, uses) {
  const { dataset, upload, isReading, reread, notices } = source;
  if (!dataset && !upload) return welcome(source);
  const [file] = upload?.files ?? [];
  const isFirstReading = isReading && !upload.wasRead;
  const options = upload && !isFirstReading ? readingOptions(dataset, upload, reread) : [];
  const isFixed = !upload && !dataset.builtin && dataset.kind !== "array";
  const remark = isFirstReading
    ? `Reading ${bytes(file.size)}…`
    : isFixed && "To read it another way, drop the file again";
  return h(
    "section.card.data",
    heading(dataset?.name ?? file.name, remark && h("span.quiet", { role: "status" }, remark)),
    isFirstReading && h("progress", { "aria-label": "Reading" }),
    dataset && overview(dataset),
    notices,
    dataset?.preview && (uses ? firstRows(dataset, uses) : firstLines(dataset)),
    options.length > 0 && group("How to read it", h("div.fields.options", options)),
  );
}
