// The only module that talks to the service.
// A request is data, `{path, json?, form?, method?, saveAs?}`, so that the one that is sent is the one that is shown.

import { h } from "./dom.js";
import { askForKey, storedKey } from "./key.js";

class Problem extends Error {
  constructor({ detail, errors, status }) {
    super(detail?.replace(/^\/file: /, "")); // the page has shown which file it is
    Object.assign(this, { status, pointer: errors?.[0]?.pointer });
  }
}

export const urlOf = ({ path }) => new URL(`v1/${path}`, location.href).href;
export const methodOf = ({ method, json, form }) => method ?? (json === undefined && !form ? "GET" : "POST");

/** A request's `form` is a list of `[name, file or string]`. */
function bodyOf({ json, form }) {
  if (!form) return JSON.stringify(json);
  const body = new FormData();
  for (const [name, value] of form) body.append(name, value);
  return body;
}

async function respond(request, signal) {
  const key = storedKey();
  const headers = { ...request.headers };
  if (key) headers.Authorization = `Bearer ${key}`;
  if (request.json !== undefined) headers["Content-Type"] = "application/json";

  const options = { method: methodOf(request), headers, body: bodyOf(request), signal };
  const response = await fetch(urlOf(request), options).catch((error) => {
    throw signal?.aborted ? error : new Problem({ detail: "The service can't be reached. Is it still running?" });
  });
  if (response.ok) return response;
  if (response.status === 401 && (key !== storedKey() || (await askForKey()))) return respond(request, signal);
  const { status } = response; // a proxy's refusal may not be JSON
  throw new Problem(await response.json().catch(() => ({ status, detail: `The service answered ${status}.` })));
}

export async function send(request, signal) {
  const response = await respond(request, signal);
  return response.status === 204 ? null : response.json();
}

export const get = (path, signal) => send({ path }, signal);

/** Save a reply as the file `saveAs`. A plain link wouldn't carry the key. */
export async function download(request, signal) {
  const href = URL.createObjectURL(await (await respond(request, signal)).blob());
  h("a", { href, download: request.saveAs }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yield server-sent events as `{id, event, data}`, a list at a time. EventSource can't send the key. */
export async function* events(request, signal) {
  const reader = (await respond(request, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop();
    yield blocks
      .map((block) => Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s, 2))))
      .filter((fields) => fields.data)
      .map((fields) => ({ ...fields, data: JSON.parse(fields.data) }));
  }
}
