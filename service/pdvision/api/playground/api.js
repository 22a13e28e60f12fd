// The service's public API. A call is { task, files, options }, and a job is { signal, onWait, onProgress }.

export class Refusal extends Error {
  constructor(detail, field = null, status = 0) {
    super(detail);
    Object.assign(this, { field, status });
  }
}

const TYPES = { b1: Uint8Array, u1: Uint8Array, u2: Uint16Array, i2: Int16Array, i4: Int32Array, f4: Float32Array, f8: Float64Array };
const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export const apiKey = () => document.getElementById("key").value.trim();

async function send(path, request = {}, job = null) {
  if (/[^!-~]/.test(apiKey())) throw new Refusal("A key has only ASCII characters, and no spaces.", null, 401);
  const headers = { ...request.headers, ...(apiKey() && { Authorization: `Bearer ${apiKey()}` }) };
  for (;;) {
    job?.signal.throwIfAborted();
    const response = await fetch(path, { ...request, headers }).catch(() => {
      throw new Refusal("The server cannot be reached.");
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
    if (response.status !== 503 || !job) throw new Refusal(problem.detail, problem.field, response.status);
    job.onWait(problem.detail);
    await sleep(1000 * (Number(response.headers.get("Retry-After")) || 1));
  }
}

export const checkKey = () => send("v1/models");

function asForm(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return body;
}

/** Any file that the service reads, as float32 in a .npy: smoothing by 0 changes nothing. */
export async function decode(image, axes, job) {
  const body = asForm({ image, axes, weight: 0, dtype: "float32", format: "npy" });
  return (await send("v1/rof", { method: "POST", body, signal: job.signal }, job)).blob();
}

/** As a job, which tells its progress. Its upload is never aborted, since the job's name would be lost. */
async function worked(task, body, headers, job, read) {
  const accepted = await send(`v1/${task}`, { method: "POST", body, headers: { ...headers, Prefer: "respond-async" } }, job);
  let state = await accepted.json();
  const path = `v1/jobs/${state.id}`;
  const forget = () => send(path, { method: "DELETE", keepalive: true }).catch(() => {});
  addEventListener("pagehide", forget);
  try {
    for (let pause = 25; ["queued", "running"].includes(state.status); pause = Math.min(1.3 * pause, 400)) {
      job.onProgress(state.progress);
      await sleep(pause);
      state = await (await send(path, {}, job)).json();
    }
    return await read(await send(`${path}/result`, { signal: job.signal }));
  } finally {
    removeEventListener("pagehide", forget);
    forget();
  }
}

/** With `outputs`, the answer has those as `files`. Otherwise it has the one `file`. */
export function post({ task, files, options }, job, outputs) {
  const body = asForm({ ...files, ...options, ...(outputs && { output: outputs.join() }) });
  return worked(task, body, outputs && { Accept: "application/json" }, job, async (response) => {
    if (!outputs) return { file: await response.blob(), report: JSON.parse(response.headers.get("X-Report")) };
    const answer = await response.json();
    return { files: outputs.map((name) => fromBase64(answer.outputs[name])), report: answer.report };
  });
}

function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Blob([bytes], { type: "application/x-npy" });
}

/** As the service writes them. */
export async function readNpy(file) {
  const buffer = await file.arrayBuffer();
  const start = 10 + new DataView(buffer).getUint16(8, true);
  const header = new TextDecoder().decode(buffer.slice(10, start));
  const shape = header.match(/\((.*)\)/)[1].match(/\d+/g).map(Number);
  return { shape, values: new TYPES[header.match(/'descr': '.(\w+)'/)[1]](buffer, start) };
}
