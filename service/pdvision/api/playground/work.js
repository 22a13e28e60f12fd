// The one piece of work that runs at a time, with its progress bar and the buttons Cancel and Run again.

import { byId } from "./helpers.js";
import { say } from "./notices.js";

const WORKING = "Working…";
const progress = byId("progress");
const cancel = byId("cancel");

let running = null;

function setRunning(controller) {
  running = controller;
  progress.hidden = !running;
  cancel.hidden = !running;
  byId("again").hidden = true;
  progress.removeAttribute("value");
}

/**
 * Ends the work before it, on the server too, and runs `work(job)`.
 * Gives { value }, { error } or { isCancelled }, or null if newer work has taken its place.
 */
export async function exclusively(work) {
  running?.abort();
  const controller = new AbortController();
  const { signal } = controller;
  setRunning(controller);
  say(WORKING);
  const job = {
    signal,
    onWait(reason) {
      if (!signal.aborted) say(reason ?? WORKING);
    },
    onProgress(share) {
      if (!signal.aborted && share) progress.value = share;
    },
  };
  const outcome = await new Promise((settle) => {
    signal.addEventListener("abort", () => settle({ isCancelled: true }));
    work(job).then((value) => settle({ value }), (error) => settle({ error }));
  });
  if (running !== controller) return null;
  setRunning(null);
  return outcome;
}

cancel.addEventListener("click", () => running.abort());
