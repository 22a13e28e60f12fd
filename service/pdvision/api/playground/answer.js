// What stands under the image: the report in words, the downloads, and the request to copy.
// An answer has its `call`, `report` and `file`, and `offers`: an output, a format and a caption each. The first is the file.

import { say } from "./notices.js";
import { asCurl, asPython, fileNames } from "./snippets.js";

const byId = (id) => document.getElementById(id);
const METHODS = { solver: "The solver", network: "The network", crf: "The learned CRF" };
const rounded = (value) => Number(value.toPrecision(2));

let current;
let urls = [];

function inWords(report) {
  const time = report.elapsed_ms < 1000 ? `${Math.ceil(report.elapsed_ms)} ms` : `${rounded(report.elapsed_ms / 1000)} s`;
  const name = METHODS[report.method] + (report.model ? ` “${report.model}”` : "");
  const words = [`${name} took ${time} on the ${report.device === "cuda" ? "GPU" : "CPU"}.`];
  if (report.sigma) words.push(`It removed noise of σ = ${rounded(report.sigma)}.`);
  if (report.error_bound !== null) {
    words.push(`Proven: the result is within ${report.error_bound.toPrecision(2)} (RMS) of the exact answer.`);
  } else if (report.lower_bound !== null && report.energy !== null) {
    const gap = Math.max(report.energy - report.lower_bound, 0);
    const exact = gap <= 1e-9 * Math.abs(report.energy);
    words.push(`Proven: ${exact ? "no other answer has a lower energy" : `its energy, ${report.energy.toPrecision(6)}, is within ${rounded(gap)} of the least`}.`);
  } else if (report.sigma === null) {
    words.push("This method proves no bound on its error.");
  }
  return words.join(" ");
}

/** For a picture that came as `file`. */
export function offersOf(output, file, before) {
  const own = file.type.replace(/.*\/(x-)?/, "").replace("portable-floatmap", "pfm");
  const lossy = before.isArray || output === "labels" ? [] : output === "cutout" ? ["webp"] : ["jpeg", "webp"];
  return [...new Set([own, "tiff", "npy", ...lossy])].map((format) => [output, format, `as .${format}`]);
}

function link(file, name) {
  urls.push(URL.createObjectURL(file));
  return Object.assign(document.createElement("a"), { href: urls.at(-1), download: name, textContent: name });
}

function chosen() {
  const [output, format] = current.offers[byId("format").selectedIndex];
  const call = { ...current.call, options: { ...current.call.options, output, format } };
  return [call, `${call.task}-${output}.${format}`];
}

function writeSnippets() {
  byId("curl").textContent = asCurl(...chosen());
  byId("python").textContent = asPython(...chosen());
}

export function showAnswer(answer) {
  urls.splice(0).forEach(URL.revokeObjectURL);
  Object.assign(byId("answer"), { hidden: !answer, disabled: false });
  if (!(current = answer)) return;
  const [{ files }, kept] = [answer.call, byId("format").value];
  byId("report").textContent = inWords(answer.report);
  byId("format").replaceChildren(...answer.offers.map(([, , caption]) => new Option(caption, caption, false, caption === kept)));
  writeSnippets();
  const inputs = new Map(fileNames(files).map(([field, name]) => [name, files[field]]));
  byId("inputs").replaceChildren("Save these where you run it:", ...[...inputs].map(([name, file]) => link(file, name)));
}

export const markOutdated = (outdated = true) => (byId("answer").disabled = outdated);

/** `fetchOther(call)` gives any file but the one at hand. */
export function onDownload(fetchOther) {
  byId("download").addEventListener("click", async () => {
    const [call, target] = chosen();
    const file = byId("format").selectedIndex ? await fetchOther(call) : current.file;
    if (file) link(file, target).click();
  });
}

byId("format").addEventListener("input", writeSnippets);
for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const code = byId(button.dataset.copy);
    code.closest("details").open = true;
    getSelection().selectAllChildren(code);
    // Over plain HTTP, browsers give only localhost a clipboard.
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    say(copied ? "Copied." : "Selected below: copy it from there.");
  });
}
