// Requests as curl commands, and as a Python program. Both read the key from the environment.
// A request that `makes: {name, id}` keeps its reply's id in a variable, which later requests use in place of `id`.
// A `quiet` one is only waited for.

import { methodOf, urlOf } from "./api.js";
import { literal, pretty } from "./json.js";

const KEY = "MODELMATH_API_KEY";

const shell = (word) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const isFile = ([, value]) => value instanceof File;
const madeBy = (requests) => requests.map(({ makes }) => makes).filter(Boolean);

/** Put `spell(name)` wherever the text has an id that was `made`. */
const substitute = (text, made, spell) =>
  made.reduce((result, { name, id }) => result.replaceAll(id, () => spell(name)), text);

/** `-F` gives meaning to `;`, `,` and a leading `@` or `<`, unless a name is quoted and text goes by `--form-string`. */
function curlField([name, value]) {
  if (!(value instanceof File)) return `--form-string ${shell(`${name}=${value}`)}`;
  if (/^\w[\w.-]*$/.test(value.name)) return `-F ${name}=@${value.name}`;
  return `-F ${shell(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`;
}

function curlCommand(request, needsKey, made) {
  const { method, json, form = [], saveAs, makes, quiet } = request;
  const variable = (name) => `$${name.toUpperCase()}`;
  const url = urlOf(request);
  const address = made.some(({ id }) => url.includes(id))
    ? `"${substitute(url.replaceAll("$", "\\$"), made, variable)}"`
    : shell(url);
  const body = json !== undefined && shell(pretty(json, { margin: "  ", width: 104 }));
  const words = [
    `curl -sS --fail-with-body ${method ? `-X ${method} ` : ""}${address}`,
    needsKey && `-H "Authorization: Bearer $${KEY}"`,
    body && `-H 'Content-Type: application/json' -d ${substitute(body, made, (name) => `'${variable(name)}'`)}`,
    ...form.map(curlField),
    (saveAs || quiet) && `-o ${shell(saveAs ?? "/dev/null")}`,
    makes && `| cut -d'"' -f4`,
  ];
  const command = words.filter(Boolean).join(" \\\n  ");
  return makes ? `${makes.name.toUpperCase()}=$(${command})` : command;
}

export const asCurl = (requests, needsKey) =>
  requests.map((request) => curlCommand(request, needsKey, madeBy(requests))).join("\n\n");

function python(value, made = []) {
  const words = new Map([[true, "True"], [false, "False"], [null, "None"], ...made.map(({ id, name }) => [id, name])]);
  return pretty(value, { step: "    ", margin: "    ", spell: (scalar) => words.get(scalar) ?? literal(scalar) });
}

function pythonOutcome({ saveAs, makes, quiet }) {
  if (saveAs) return `with open(${python(saveAs)}, "wb") as file:\n    file.write(reply.content)`;
  return makes ? `${makes.name} = reply.json()["id"]` : !quiet && "print(reply.json())";
}

function pythonCall(request, needsKey, made) {
  const { json, form = [] } = request;
  const files = form.filter(isFile).map(([name, file]) => `(${python(name)}, open(${python(file.name)}, "rb"))`);
  const fields = form.filter((field) => !isFile(field));
  const url = python(urlOf(request));
  const template = substitute(url, made, (name) => `{${name}}`);
  const parts = [
    template === url ? url : `f${template}`,
    needsKey && `headers={"Authorization": f"Bearer {os.environ['${KEY}']}"}`,
    json !== undefined && `json=${python(json, made)}`,
    files.length && `files=[${files.join(", ")}]`,
    fields.length && `data=${python(Object.fromEntries(fields))}`,
    "timeout=None",
  ];
  const lines = [
    `reply = httpx.${methodOf(request).toLowerCase()}(`,
    ...parts.filter(Boolean).map((part) => `    ${part},`),
    ").raise_for_status()",
    pythonOutcome(request),
  ];
  return lines.filter(Boolean).join("\n");
}

export function asPython(requests, needsKey) {
  const calls = requests.map((request) => pythonCall(request, needsKey, madeBy(requests)));
  return [needsKey && "import os", "import httpx", ...calls].filter(Boolean).join("\n\n");
}
