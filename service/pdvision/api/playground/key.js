// The API key is checked as it is typed. Nothing waits for its field to lose the focus, which would swallow a click.

import { apiKey, checkKey } from "./api.js";

const [field, input, state] = ["key-field", "key", "key-state"].map((id) => document.getElementById(id));
const PAUSE_MS = 200;

export function watchKey(onChecked) {
  let timer;
  async function check() {
    const key = apiKey();
    const error = await checkKey().then(() => null, (error) => error);
    if (key !== apiKey() || (field.hidden && error?.status !== 401)) return;
    field.hidden = false;
    state.className = error ? "error" : "";
    if (error?.status === 401) state.textContent = key ? "This key is wrong." : "This server needs a key.";
    else state.textContent = error ? error.message : "The key is accepted.";
    if (!error) onChecked();
  }
  input.addEventListener("input", () => {
    clearTimeout(timer);
    [state.textContent, state.className, timer] = ["Checking…", "", setTimeout(check, PAUSE_MS)];
  });
  check();
}
