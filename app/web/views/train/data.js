// How a dataset was read, with the controls that correct it.

import { h } from "../../lib/dom.js";
import { counted, shape, whole } from "../../lib/numbers.js";
import { menu, select, text } from "../../parts/controls.js";
import { figures, group, heading, table } from "../../parts/layout.js";

export const MOST_COLUMNS = 60;
const MOST_CLASSES = 40;
const SAMPLES = {
  iris: "Name a flower from four measurements",
  digits: "Read handwritten digits, then draw your own",
  diabetes: "Predict a quantity from ten readings",
};
const TYPES = ["number", "category", "text", "date", "id"];
const USES = [
  ["input", "input"],
  ["target", "target"],
  ["excluded", "left out"],
];

function overview({ kind, rows, columns, shape: sizes, classes, characters, skipped_rows }) {
  const more = classes?.length - MOST_CLASSES;
  return [
    figures({
      [{ images: "Images", text: "Lines" }[kind] ?? "Rows"]: whole(rows),
      Columns: columns && whole(columns.length),
      Characters: characters && whole(characters),
      Shape: !columns && sizes && shape(sizes),
      Classes: !columns && classes && whole(classes.length),
      Skipped: skipped_rows > 0 && whole(skipped_rows),
    }),
    !columns &&
      classes &&
      h(
        "div.tags",
        classes.slice(0, MOST_CLASSES).map((label) => h("span", String(label))),
        more > 0 && `and ${whole(more)} more`,
      ),
  ];
}

/** The first rows, under each column's use and type. Without `onretype`, types can't be changed. */
function preview({ columns, preview: rows }, { useOf, onuse, onretype }) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const head = ({ name, type, missing, distinct }) =>
    h(
      "div.column",
      { "data-use": useOf(name) },
      h("b", { title: name }, name),
      menu({ "aria-label": `Use of ${name}`, choices: USES, value: useOf(name), onchange: (use) => onuse(name, use) }),
      menu({
        "aria-label": `Type of ${name}`,
        choices: TYPES,
        value: type,
        disabled: !onretype,
        onchange: (chosen) => onretype(name, chosen),
      }),
      h("span", `${whole(distinct)} distinct`),
      h(missing ? "span.missing" : "span", `${whole(missing)} missing`),
    );
  const cell = (value, index) =>
    h("span.value", { "data-use": useOf(shown[index].name) }, value ?? h("i.missing", "missing"));
  return [
    table({
      label: "First rows",
      columns: shown.map(head),
      rows: rows.slice(0, 8).map((row) => row.slice(0, shown.length).map(cell)),
    }),
    columns.length > shown.length && h("p.quiet", `The first ${shown.length} of ${counted(columns.length, "column")}.`),
  ];
}

/**
 * Controls for an upload's `options`. What the service worked out by itself shows as each control's automatic choice.
 * A file that was refused has no `dataset`, and gets every control.
 */
function readingOptions(dataset, options, onchange) {
  const found = dataset?.options ?? {};
  const tied = (name) => (value) => onchange({ ...options, [name]: value });

  function choice(name, label, named) {
    const choices = Object.entries(named).map(([words, value]) => [JSON.stringify(value), words]);
    const guess = options[name] === undefined && choices.find(([value]) => value === JSON.stringify(found[name]));
    return select({
      label,
      choices: [["", guess ? `auto: ${guess[1]}` : "auto"], ...choices],
      value: JSON.stringify(options[name]),
      onchange: (value) => tied(name)(value ? JSON.parse(value) : undefined),
    });
  }
  function written(name, label, parse = String) {
    const spell = (value) => [value ?? []].flat().join(", ");
    const placeholder = name in found && options[name] === undefined ? `auto: ${spell(found[name])}` : "auto";
    const read = (typed) => (typed.trim() ? parse(typed.trim()) : undefined);
    return text({ label, placeholder, lazy: true, value: spell(options[name]), parse: read, onchange: tied(name) });
  }
  const list = (typed) => typed.split(",").map((item) => item.trim());
  const lines = Object.fromEntries([2, 3, 4, 5, 6, 7, 8, 9, 10].map((line) => [`line ${line}`, line]));
  const is = (...kinds) => !dataset || kinds.includes(dataset.kind);
  const isPlain = !dataset || "encoding" in found || "delimiter" in found || dataset.kind === "text";

  return [
    isPlain && [
      choice("kind", "Read as", { "a table": "table", "running text": "text" }),
      written("encoding", "Encoding"),
    ],
    is("table") && [
      isPlain && choice("delimiter", "Delimiter", { comma: ",", semicolon: ";", tab: "\t", bar: "|", space: " " }),
      (!dataset || "sheet" in found) && written("sheet", "Sheet"),
      choice("header", "Header", { yes: true, none: false, "line 1": 1, ...lines }),
      choice("decimal", "Decimal mark", { point: ".", comma: "," }),
      choice("day_first", "Dates", { "day first": true, "month first": false }),
      written("missing_values", "Missing values", list),
      written("column_names", "Column names", list),
    ],
    is("images") &&
      written("image_size", "Image size", (typed) => (/^\d+$/.test(typed) ? +typed : typed.split(/\D+/).map(Number))),
  ]
    .flat()
    .filter(Boolean);
}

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

/** What a `dataSource` holds. `uses` has `useOf(column)` and `onuse(column, use)`. */
export function dataCard(source, uses) {
  const { dataset, upload, reread, notices } = source;
  if (!dataset && !upload) return welcome(source);
  const onretype =
    upload && ((name, type) => reread({ ...upload.options, types: { ...upload.options.types, [name]: type } }));
  // Other options may rename the columns, which would leave the chosen types naming none.
  const options = upload
    ? readingOptions(dataset, upload.options, (given) => reread({ ...given, types: undefined }))
    : [];
  const isFixed = !upload && !dataset.builtin && dataset.kind !== "array";
  return h(
    "section.card.data",
    heading(
      dataset?.name ?? upload.files[0].name,
      isFixed && h("span.quiet", "To read it another way, drop the file again"),
    ),
    dataset && overview(dataset),
    notices,
    dataset?.columns && preview(dataset, { ...uses, onretype }),
    options.length > 0 && group("How to read it", h("div.fields.options", options)),
  );
}
