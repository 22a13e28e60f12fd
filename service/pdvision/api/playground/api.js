// Requests to the server. A call is { task, files, options }, and a job is { signal, onWait, onProgress }.

import { byId, sleep } from "./helpers.js";

const RETRY_MS = 1000;
const POLL_MS = { first: 25, growth: 1.3, longest: 400 };
// How often a request is sent while the browser is online and the server does not answer.
// An upload also fails for reasons that last, such as a file that was changed after it was chosen.
const MOST_TRIES = { GET: 60, POST: 4 };
const BAD_GATEWAY = 502;
const BUSY = 503;
export const UNAUTHORIZED = 401;

/** A problem document as an error. */
export class Refusal extends Error {
  constructor({ detail, field = null, code = null, status = 0 }) {
    super(detail);
    Object.assign(this, { field, code, status });
  }
}

export const apiKey = () => byId("key").value.trim();

/** Sends a request, and gives what `read` makes of the response. A lost connection is a refusal with the status 0. */
async function sendOnce(path, request, read) {
  if (/[^!-~]/.test(apiKey())) throw new Refusal({ detail: "A key has no spaces or accents.", status: UNAUTHORIZED });
  const headers = { ...request.headers };
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  let response;
  try {
    response = await fetch(path, { ...request, headers });
    if (response.ok) return await read(response);
  } catch {
    throw new Refusal({ detail: "The server cannot be reached." });
  }
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  const refusal = new Refusal({ ...problem, status: response.status });
  refusal.retryMs = 1000 * Number(response.headers.get("Retry-After"));
  throw refusal;
}

/** Tries again while the server is busy or out of reach, until the job is cancelled. */
async function send(path, request, job, read) {
  let failures = 0;
  for (;;) {
    job.signal.throwIfAborted();
    try {
      const content = await sendOnce(path, request, read);
      job.onWait(null);
      return content;
    } catch (refusal) {
      const isLost = refusal.status === 0 || refusal.status === BAD_GATEWAY;
      if (isLost && navigator.onLine) failures++;
      const mayPass = refusal.retryMs > 0 && refusal.status === BUSY;
      if (!mayPass && !(isLost && failures < MOST_TRIES[request.method ?? "GET"])) throw refusal;
      job.onWait(isLost ? "No connection. Trying again…" : refusal.message);
      await sleep(refusal.retryMs || RETRY_MS);
    }
  }
}

const asJson = (response) => response.json();

function asForm(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value ?? "");
  return body;
}

export const checkKey = () => sendOnce("v1/models", {}, asJson);
export const fetchDeclarations = () => sendOnce("playground/tasks", {}, asJson);

export async function fetchSample(name, job) {
  return new File([await send(`playground/samples/${name}`, {}, job, (response) => response.blob())], name);
}

function sendFile(route, fields, job, read) {
  return send(`playground/${route}`, { method: "POST", body: asForm(fields), signal: job.signal }, job, read);
}

/** Gives a file's description, its planes as PNG files and, for a map, its values. */
export async function preview(file, options, job) {
  const parts = await sendFile("preview", { file, ...options }, job, (response) => response.formData());
  const values = parts.has("values") ? new Float32Array(await parts.get("values").arrayBuffer()) : null;
  return { ...JSON.parse(await parts.get("description").text()), planes: parts.getAll("plane"), values };
}

export async function convert(file, options, job) {
  const parts = await sendFile("convert", { file, ...options }, job, (response) => response.formData());
  return { file: parts.get("file"), warnings: await Promise.all(parts.getAll("warning").map((part) => part.text())) };
}

export const identify = (file, job) => sendFile("identify", { file }, job, asJson);

export function joinFrames(files, job) {
  const fields = { file: new Blob(files), sizes: files.map((file) => file.size) };
  return sendFile("join", fields, job, (response) => response.blob());
}

/** Runs a call as a job on the server, which tells its progress. Gives the `report`, and the `files` by name. */
export async function runTask({ task, files, options }, outputs, job) {
  // With the key, a request that is sent twice starts one job.
  const headers = { Prefer: "respond-async", "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  if (outputs.length > 1) headers.Accept = "application/json";
  // The upload is never aborted, since the job's name would be lost.
  const request = { method: "POST", headers, body: asForm({ ...files, ...options, output: outputs }) };
  let state = await send(`v1/${task}`, request, job, asJson);

  const path = `v1/jobs/${state.id}`;
  const deleteJob = () => sendOnce(path, { method: "DELETE", keepalive: true }, () => {}).catch(() => {});
  addEventListener("pagehide", deleteJob);
  try {
    let pause = POLL_MS.first;
    while (state.status === "queued" || state.status === "running") {
      job.onProgress(state.progress);
      await sleep(pause);
      pause = Math.min(POLL_MS.growth * pause, POLL_MS.longest);
      state = await send(path, {}, job, asJson);
    }
    const read = (response) => readOutputs(response, outputs);
    // A failed job's result is its error, which may ask for a retry but never changes.
    if (state.status === "failed") return await sendOnce(`${path}/result`, {}, read);
    return await send(`${path}/result`, { signal: job.signal }, job, read);
  } finally {
    removeEventListener("pagehide", deleteJob);
    deleteJob();
  }
}

async function readOutputs(response, names) {
  if (names.length === 1) {
    return { files: { [names[0]]: await response.blob() }, report: JSON.parse(response.headers.get("X-Report")) };
  }
  const { outputs, report } = await response.json();
  return { files: Object.fromEntries(names.map((name) => [name, fromBase64(outputs[name])])), report };
}

function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Blob([bytes]);
}
