// A request as a curl command, and as a Python program. Both read the key from the environment.

import { methodOf, urlOf } from "./api.js";
import { literal, pretty } from "./json.js";

const KEY = "MODELMATH_API_KEY";

const shell = (word) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const isFile = ([, value]) => value instanceof File;

/** `-F` gives meaning to `;`, `,` and a leading `@` or `<`, unless a name is quoted and text goes by `--form-string`. */
function curlField([name, value]) {
  if (value instanceof File) return `-F ${shell(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`;
  return `--form-string ${shell(`${name}=${value}`)}`;
}

function curlCommand(request, needsKey) {
  const { method, json, form = [], saveAs } = request;
  const words = [
    `curl -sS --fail-with-body ${method ? `-X ${method} ` : ""}${shell(urlOf(request))}`,
    needsKey && `-H "Authorization: Bearer $${KEY}"`,
    json !== undefined && `-H 'Content-Type: application/json' -d ${shell(pretty(json, { margin: "  ", width: 104 }))}`,
    ...form.map(curlField),
    saveAs && `-o ${shell(saveAs)}`,
  ];
  return words.filter(Boolean).join(" \\\n  ");
}

export const asCurl = (requests, needsKey) => requests.map((request) => curlCommand(request, needsKey)).join("\n\n");

function python(value) {
  const spell = (scalar) => ({ true: "True", false: "False", null: "None" })[literal(scalar)] ?? literal(scalar);
  return pretty(value, { step: "    ", margin: "    ", spell });
}

function pythonCall(request, needsKey) {
  const { json, form = [], saveAs } = request;
  const files = form.filter(isFile).map(([name, file]) => `(${python(name)}, open(${python(file.name)}, "rb"))`);
  const fields = form.filter((field) => !isFile(field));
  const parts = [
    python(urlOf(request)),
    needsKey && `headers={"Authorization": f"Bearer {os.environ['${KEY}']}"}`,
    json !== undefined && `json=${python(json)}`,
    files.length && `files=[${files.join(", ")}]`,
    fields.length && `data=${python(Object.fromEntries(fields))}`,
    "timeout=None",
  ];
  return [
    `reply = httpx.${methodOf(request).toLowerCase()}(`,
    ...parts.filter(Boolean).map((part) => `    ${part},`),
    ").raise_for_status()",
    saveAs ? `with open(${python(saveAs)}, "wb") as file:\n    file.write(reply.content)` : "print(reply.json())",
  ].join("\n");
}

export function asPython(requests, needsKey) {
  const blocks = [needsKey && "import os", "import httpx", ...requests.map((request) => pythonCall(request, needsKey))];
  return blocks.filter(Boolean).join("\n\n");
}
