// The API key is checked as it is typed. Nothing waits for its field to lose the focus, which would swallow a click.

import { UNAUTHORIZED, apiKey, checkKey } from "./api.js";
import { byId } from "./helpers.js";

const PAUSE_MS = 200;
const field = byId("key-field");
const state = byId("key-state");

function verdict(key, error) {
  if (!error) return "The key is accepted.";
  if (error.status !== UNAUTHORIZED) return error.message;
  return key ? "This key is wrong." : "This server needs a key.";
}

export function watchKey(onAccepted) {
  let timer;
  async function check() {
    const key = apiKey();
    const error = await checkKey().then(() => null, (refusal) => refusal);
    if (key !== apiKey() || (field.hidden && error?.status !== UNAUTHORIZED)) return;
    field.hidden = false;
    state.className = error ? "error" : "";
    state.textContent = verdict(key, error);
    if (!error) onAccepted();
  }
  byId("key").addEventListener("input", () => {
    state.className = "";
    state.textContent = "Checking…";
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE_MS);
  });
  check();
}
