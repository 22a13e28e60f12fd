// Joins the modes to the page. A mode has a form, samples, and `run`, which gives an answer or a hint.

import { markOutdated, onDownload, showAnswer } from "./answer.js";
import { post } from "./api.js";
import { cut } from "./cut.js";
import { deblur } from "./deblur.js";
import { setFile } from "./fields.js";
import { inpaint } from "./inpaint.js";
import { watchKey } from "./key.js";
import { clearNotices, say, showError, warn } from "./notices.js";
import { pictureOf } from "./pictures.js";
import { setAfter, setBefore } from "./slices.js";
import { smooth } from "./smooth.js";
import { stereo } from "./stereo.js";
import { useFor } from "./viewer.js";

const MODES = { smooth, deblur, inpaint, cut, stereo };
const PAUSE_MS = 150; // A slider in motion sends nothing.
const [progress, cancel, again] = ["progress", "cancel", "again"].map((id) => document.getElementById(id));
const neededFiles = (form) => [...form.querySelectorAll("[type=file]:not([data-optional])")];

let mode, latest, downloading;

function present(answer) {
  if (answer?.before) setBefore(answer.before);
  setAfter(answer?.picture);
  showAnswer(answer);
  mode.present?.(answer);
}

/** Each call ends the one before, on the server too, and gives nothing once it has been ended itself. */
async function working(work, failure = "No result.") {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  [progress.hidden, cancel.hidden, again.hidden] = [false, false, true];
  progress.removeAttribute("value");
  markOutdated();
  say("Working…");
  const onWait = (why) => signal.aborted || say(why);
  const onProgress = (share) => signal.aborted || !share || (progress.value = share);
  const outcome = await work({ signal, onWait, onProgress }).catch((error) => ({ error }));
  if (signal.aborted) return null;
  progress.hidden = cancel.hidden = true;
  say(outcome.error ? failure : (outcome.hint ?? "Done."));
  if (outcome.error) showError(outcome.error, mode.form);
  return outcome;
}

async function compute(job) {
  const inputs = [...mode.form.querySelectorAll("[type=file]")];
  const files = Object.fromEntries(inputs.filter((input) => input.files[0]).map((input) => [input.name, input.files[0]]));
  const [{ name }, axes] = [inputs[0], mode.form.elements.axes?.value.trim().toUpperCase()];
  let before = null;
  try {
    if (files[name]) before = await pictureOf(files[name], job, { axes });
  } catch (error) {
    throw Object.assign(error, { field: error.field === "image" ? name : error.field });
  } finally {
    if (!job.signal.aborted) setBefore(before);
  }
  if (!before) return { hint: "" };
  if (axes && !before.isArray) mode.form.elements.axes.value = ""; // They were an earlier array's.
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  job.signal.throwIfAborted();
  return mode.run(files, before, job);
}

async function refresh() {
  clearNotices();
  if (downloading) warn("The download was dropped, since the settings changed.");
  downloading = false;
  const outcome = await working(compute);
  if (!outcome) return;
  present(outcome.report && outcome);
  for (const warning of outcome.report?.warnings ?? []) warn(warning);
}

function take(inputs, files, onTaken) {
  files.slice(0, inputs.length).forEach((file, index) => setFile(inputs[index], file));
  mode.onNewFile?.();
  onTaken?.();
  refresh();
}

/** The address is #tab, or #tab/task. */
function choose() {
  const [asked, task] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(MODES, asked) ? asked : "smooth";
  if (mode) present(null);
  mode = MODES[name];
  for (const { form } of Object.values(MODES)) form.hidden = form !== mode.form;
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${name}`);
  setBefore(null);
  useFor(mode);
  mode.onOpen?.(task);
  return refresh();
}

for (const { form, samples, onSample, local = [] } of Object.values(MODES)) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    if (neededFiles(form).includes(target)) mode.onNewFile?.();
    if (!local.includes(target.name)) refresh();
  });
  form.querySelector(".sample").addEventListener("click", async () => {
    const fetched = async (name) => new File([await (await fetch(`playground/samples/${name}`)).blob()], name);
    const files = await Promise.all(samples.map(fetched)).catch(() => warn("The server cannot be reached.", "error"));
    if (!files || form !== mode.form) return;
    if (form.elements.axes) form.elements.axes.value = "";
    take(neededFiles(form), files, onSample);
  });
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  // By name, left comes before right, and im0 before im1.
  const files = [...event.dataTransfer.files].sort((one, other) => one.name.localeCompare(other.name));
  const inputs = neededFiles(mode.form);
  const aimedAt = event.target.closest(".drop")?.querySelector("input") ?? inputs.find((input) => !input.files[0]);
  if (files.length) take(files.length === 1 && aimedAt ? [aimedAt] : inputs, files);
});
addEventListener("hashchange", choose);
cancel.addEventListener("click", () => {
  latest.abort();
  [progress.hidden, cancel.hidden, again.hidden] = [true, true, Boolean(downloading)];
  if (downloading) markOutdated(false);
  else present(null);
  downloading = false;
  say("Cancelled.");
});
again.addEventListener("click", refresh);
onDownload(async (call) => {
  clearNotices(".error");
  downloading = true;
  const outcome = await working((job) => post(call, job), "No download.");
  if (!outcome) return null;
  downloading = false;
  markOutdated(false);
  return outcome.file;
});

choose();
watchKey(refresh);
