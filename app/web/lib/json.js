// Writing JSON for people, and finding places in what they wrote.

const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** A scalar as JSON. Control and invisible characters are escaped, so that a terminal can't act on them. */
export const literal = (value) => JSON.stringify(value).replace(/(?=[\0-\uffff])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escape);

/** Keep on one line whatever fits in `width`. `spell` writes the scalars. */
export function pretty(root, { width = 88, step = "  ", margin = "", spell = literal } = {}) {
  function write(value, indent, room) {
    if (value === null || typeof value !== "object") return spell(value);
    const isList = Array.isArray(value);
    const [open, close] = isList ? "[]" : "{}";
    const inner = indent + step;
    const items = (roomInside) =>
      Object.entries(value)
        .filter(([, item]) => item !== undefined)
        .map(([key, item]) => [isList ? "" : `${spell(key)}: `, item])
        .map(([label, item]) => label + write(item, inner, roomInside - label.length));

    const line = open + items(Infinity).join(", ") + close;
    if (line.length <= room) return line;
    const lines = items(width - inner.length);
    const isNumeric = isList && value.flat(Infinity).every((item) => typeof item === "number");
    const body = isNumeric ? wrap(lines, width - inner.length) : lines;
    return `${open}\n${inner}${body.join(`,\n${inner}`)}\n${indent}${close}`;
  }
  return write(root, margin, width - margin.length);
}

function wrap(items, width) {
  const lines = [];
  for (const item of items) {
    if (lines.length && lines.at(-1).length + item.length + 3 <= width) lines[lines.length - 1] += `, ${item}`;
    else lines.push(item);
  }
  return lines;
}

/** Split any text, valid or not, into `{text, start, kind}`. */
export function tokens(text) {
  const pattern =
    /(?<key>"(?:\\.|[^"\\\n])*"(?=\s*:))|(?<string>"(?:\\.|[^"\\\n])*"?)|(?<scalar>[\w.+-]+)|(?<mark>[[\]{}])|(?<gap>[^"\w.+[\]{}-]+)/g;
  return [...text.matchAll(pattern)].map((match) => ({
    text: match[0],
    start: match.index,
    kind: Object.keys(match.groups).find((kind) => match.groups[kind]),
  }));
}

/** The `[start, end]` in valid JSON of the value at a pointer, or of the nearest one around it that exists. */
export function locate(text, pointer) {
  const stream = tokens(text).filter(({ kind }) => kind !== "gap");
  let next = 0;
  let found;

  function read(path) {
    let last = stream[next++];
    const { start, kind } = last;
    if (kind === "mark") {
      for (let index = 0; !"]}".includes(stream[next].text); index++) {
        const name = stream[next].kind === "key" ? JSON.parse(stream[next++].text) : String(index);
        read(`${path}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`);
      }
      last = stream[next++];
    }
    if (path && `${pointer}/`.startsWith(`${path}/`)) found ??= [start, last.start + last.text.length];
  }
  read("");
  return found;
}
