// Controls for an upload's `options`. What the service worked out by itself shows as a control's automatic choice.

import { range } from "../../lib/numbers.js";
import { select, text } from "../../parts/controls.js";

const TABLE = ["decimal", "day_first", "missing_values", "column_names", "types"];
const OPTIONS = {
  text: ["kind", "encoding"],
  delimited: ["kind", "encoding", "delimiter", "header", ...TABLE],
  workbook: ["sheet", "header", ...TABLE],
  parquet: TABLE,
  json: ["kind", "encoding", ...TABLE],
  documents: ["encoding", "class_level"],
  images: ["image_size", "skip_broken", "class_level", "label_column", "encoding"],
  arrays: [],
};
const ENDINGS = {
  workbook: /\.(xls\w?|ods)$/i,
  parquet: /\.parquet$/i,
  json: /\.(nd)?jsonl?$/i,
  images: /\.(zip|tar|tgz|tar\.\w+)$/i,
  arrays: /(\.np[yz]|ubyte(\.gz)?)$/i,
};

/** A file that was refused has only its name to go by. */
function formatOf(dataset, file) {
  const byName = Object.keys(ENDINGS).find((format) => ENDINGS[format].test(file.name));
  return dataset?.reading.format ?? byName ?? "delimited";
}

const list = (typed) => typed.split(",").map((item) => item.trim());
const size = (typed) => (/^\d+$/.test(typed) ? +typed : typed.split(/\D+/).map(Number));
const sheet = (typed) => (/^\d\d?$/.test(typed) ? +typed : typed);

/** From `age: number, zip: category`. */
function types(typed) {
  const pairs = [...typed.matchAll(/\s*(.+?)\s*:\s*(\w+)\s*(?:,|$)/g)];
  return pairs.length ? Object.fromEntries(pairs.map(([, name, type]) => [name, type])) : { [typed]: "category" };
}

function spell(value) {
  if (value?.constructor !== Object) return [value ?? []].flat().join(", ");
  return spell(Object.entries(value).map((pair) => pair.join(": ")));
}

const LINES = Object.fromEntries(range(20).map((index) => [`line ${index + 1}`, index + 1]));
const CONTROLS = {
  kind: { label: "Read as", named: { table: "table", text: "text" } },
  encoding: { label: "Encoding" },
  delimiter: { label: "Delimiter", named: { comma: ",", semicolon: ";", tab: "\t", bar: "|", space: " " } },
  sheet: { label: "Sheet", parse: sheet },
  header: { label: "Header", named: { yes: true, none: false, ...LINES } },
  decimal: { label: "Decimal mark", named: { point: ".", comma: "," } },
  day_first: { label: "Dates", named: { "day first": true, "month first": false } },
  missing_values: { label: "Missing values", parse: list, example: "NA, ?, null" },
  column_names: { label: "Column names", parse: list },
  types: { label: "Types", parse: types, example: "zip: category" },
  image_size: { label: "Image size", parse: size },
  skip_broken: { label: "Broken images", named: { refuse: false, skip: true } },
  class_level: { label: "Class", named: { "the file's folder": 1, "the folder above": 2, "two above": 3 } },
  label_column: { label: "Column of labels" },
};

export function readingOptions(dataset, upload, onchange) {
  const { options, files } = upload;

  function control(name) {
    const { label, named, parse = String, example } = CONTROLS[name];
    const found = options[name] === undefined ? (dataset?.options[name] ?? dataset?.reading[name]) : undefined;
    const report = (value) => onchange({ ...upload.options, [name]: value });
    if (!named) {
      const placeholder = found === undefined ? (example ? `e.g. ${example}` : "auto") : `auto: ${spell(found)}`;
      const read = (typed) => (typed.trim() ? parse(typed.trim()) : undefined);
      return text({ label, placeholder, lazy: true, value: spell(options[name]), parse: read, onchange: report });
    }
    const choices = Object.entries(named).map(([words, value]) => [JSON.stringify(value), words]);
    const guess = choices.find(([value]) => value === JSON.stringify(found));
    return select({
      label,
      choices: [["", guess ? `auto: ${guess[1]}` : "auto"], ...choices],
      value: JSON.stringify(options[name]),
      onchange: (value) => report(value ? JSON.parse(value) : undefined),
    });
  }
  const given = Object.keys(options).filter((name) => options[name] !== undefined); // so that each can be taken back
  return [...new Set([...OPTIONS[formatOf(dataset, files[0])], ...given])].map(control);
}
