// The service's public API. A call is { task, files, options }.

export class Refusal extends Error {
  constructor(detail, field = null, status = 0) {
    super(detail);
    Object.assign(this, { field, status });
  }
}

export const apiKey = () => document.getElementById("key").value.trim();

async function send(path, request, signal, onWait) {
  if (/[^!-~]/.test(apiKey())) throw new Refusal("A key has only ASCII characters, and no spaces.", null, 401);
  const headers = { ...request.headers, ...(apiKey() && { Authorization: `Bearer ${apiKey()}` }) };
  for (;;) {
    const response = await fetch(path, { ...request, headers, signal }).catch(() => {
      throw new Refusal("The server cannot be reached.");
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
    if (response.status !== 503) throw new Refusal(problem.detail, problem.field, response.status);
    onWait(problem.detail);
    await new Promise((resume) => setTimeout(resume, 1000 * (Number(response.headers.get("Retry-After")) || 1)));
  }
}

export const checkKey = () => send("v1/models", {}, null, () => {});

/** With `outputs`, the answer has those as `files`. Otherwise it has the one `file`. */
export async function post({ task, files, options }, { signal, onWait }, outputs) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...files, ...options })) body.set(name, value);
  if (outputs) body.set("output", outputs.join());
  const headers = outputs && { Accept: "application/json" };
  const response = await send(`v1/${task}`, { method: "POST", body, headers }, signal, onWait);
  if (!outputs) return { file: await response.blob(), report: JSON.parse(response.headers.get("X-Report")) };
  const answer = await response.json();
  return { files: outputs.map((name) => fromBase64(answer.outputs[name])), report: answer.report };
}

function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Blob([bytes], { type: "application/x-npy" });
}

/** Of float32 or bool, as the service writes them. */
export async function readNpy(file) {
  const buffer = await file.arrayBuffer();
  const start = 10 + new DataView(buffer).getUint16(8, true);
  const header = new TextDecoder().decode(buffer.slice(10, start));
  const shape = header.match(/\((.*)\)/)[1].match(/\d+/g).map(Number);
  return { shape, values: new (header.includes("f4") ? Float32Array : Uint8Array)(buffer, start) };
}
