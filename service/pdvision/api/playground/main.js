// Joins the modes to the page. A mode has a form, samples, and `run`, which gives an answer or a hint.

import { markOutdated, showAnswer } from "./answer.js";
import { checkKey } from "./api.js";
import { cut } from "./cut.js";
import { clearError, labelSliders, say, setFile, showError } from "./fields.js";
import { pictureOf } from "./pictures.js";
import { smooth } from "./smooth.js";
import { stereo } from "./stereo.js";
import { showAfter, showBefore, useFor } from "./viewer.js";

const MODES = [smooth, cut, stereo];
const PAUSE_MS = 120; // A slider in motion sends nothing.
const progress = document.getElementById("progress");
const fileInputs = (form) => [...form.querySelectorAll("[type=file]")];

let mode, latest;

function present(answer) {
  showAfter(answer?.picture);
  showAnswer(answer);
  mode.present?.(answer);
}

async function compute(job) {
  const inputs = fileInputs(mode.form);
  const files = Object.fromEntries(inputs.filter((input) => input.files[0]).map((input) => [input.name, input.files[0]]));
  const { name } = inputs[0];
  let before = null;
  try {
    if (files[name]) before = await pictureOf(files[name], name, job);
  } finally {
    if (!job.signal.aborted) showBefore(before);
  }
  if (!before) return { hint: "" };
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  job.signal.throwIfAborted();
  return mode.run(files, before, job);
}

/** Each call ends the one before, on the server too, so that no old answer lands on a newer one. */
async function refresh() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  progress.hidden = false;
  markOutdated();
  clearError();
  say("Working…");
  const outcome = await compute({ signal, onWait: (why) => signal.aborted || say(why) }).catch((error) => ({ error }));
  if (signal.aborted) return;
  progress.hidden = true;
  present(outcome.report && outcome);
  if (outcome.error) showError(outcome.error, mode.form);
  else say(outcome.hint ?? "Done.");
}

function take(inputs, files) {
  files.slice(0, inputs.length).forEach((file, index) => setFile(inputs[index], file));
  mode.onNewFile?.();
  refresh();
}

function choose() {
  if (mode) present(null);
  mode = MODES.find(({ form }) => `${location.hash}-form` === `#${form.id}`) ?? smooth;
  for (const { form } of MODES) form.hidden = form !== mode.form;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = `${link.hash}-form` === `#${mode.form.id}`;
  useFor(mode);
  return refresh();
}

for (const { form, samples, local = [] } of MODES) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    labelSliders();
    if (target.type === "file") mode.onNewFile?.();
    if (!local.includes(target.name)) refresh();
  });
  form.querySelector(".sample").addEventListener("click", async () => {
    const fetched = async (name) => new File([await (await fetch(`playground/samples/${name}`)).blob()], name);
    const files = await Promise.all(samples.map(fetched)).catch(() => showError(new Error("The server cannot be reached."), form));
    if (files && form === mode.form) take(fileInputs(form), files);
  });
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  // By name, left comes before right, and im0 before im1.
  const files = [...event.dataTransfer.files].sort((one, other) => one.name.localeCompare(other.name));
  const inputs = fileInputs(mode.form);
  const aimedAt = event.target.closest(".drop")?.querySelector("input") ?? inputs.find((input) => !input.files[0]);
  if (files.length) take(files.length === 1 && aimedAt ? [aimedAt] : inputs, files);
});
addEventListener("hashchange", choose);
document.getElementById("key").addEventListener("change", refresh);

labelSliders();
await choose();
checkKey().catch((error) => showError(error, mode.form));
