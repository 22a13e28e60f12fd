// What stands under the image: the choice of output, the report, the download, and the request to copy.

import { nameOf } from "../form/words.js";
import { byId, element } from "../helpers.js";
import { say } from "../notices.js";
import { reportInWords } from "./report.js";
import { asCurl, asPython, fileNames, saveable } from "./snippets.js";

const FORMATS = { jpeg: "JPEG", npy: "NumPy", pfm: "PFM", ply: "PLY", png: "PNG", tiff: "TIFF", webp: "WebP" };
const EXTENSIONS = { jpeg: "jpg", tiff: "tif" };
const LOSSY = ["jpeg", "webp"];
const panel = byId("answer");
const outputChoice = byId("output");
const formatChoice = byId("format");
const quality = byId("quality");

let shown = null;
let addresses = [];

function link(file, name) {
  addresses.push(URL.createObjectURL(file));
  return element("a", { href: addresses.at(-1), download: name }, name);
}

export const save = (file, name) => link(file, name).click();

/** The `answer` on show, its chosen `output`, the options of its `delivery`, and the download's `name`. */
export function chosenDownload() {
  const { answer, output } = shown;
  const { task, files } = answer.call;
  const format = formatChoice.value;
  const stem = Object.values(files)[0].name.replace(/(\.ome)?\.\w+$/i, "");
  const name = saveable(`${stem}-${output === "image" ? task : output}.${EXTENSIONS[format] ?? format}`);
  const delivery = LOSSY.includes(format) ? { format, jpeg_quality: quality.value } : { format };
  return { answer, output, delivery, name };
}

function writeSnippets() {
  const { answer, output, delivery, name } = chosenDownload();
  const call = { ...answer.call, options: { ...answer.call.options, output, ...delivery } };
  byId("quality-field").hidden = !LOSSY.includes(delivery.format);
  byId("curl").textContent = asCurl(call, name);
  byId("python").textContent = asPython(call, name);
}

/** A link would save some names otherwise than the snippets spell them. The user has those files already. */
function listInputs(files) {
  const named = new Map(fileNames(files).map(([field, name]) => [name, files[field]]));
  const item = ([name, file]) => (saveable(name) === name ? link(file, name) : element("span", {}, `your ${name}`));
  byId("inputs").replaceChildren("Run it in a folder that holds:", ...[...named].map(item));
}

function offerFormats({ answer, output, format: preferred }) {
  const scale = answer.pictures[output]?.png_scale;
  const title = (format) => (format === "png" && scale ? `PNG, 16 bits, × ${scale}` : FORMATS[format]);
  const offers = answer.formatsOf(output).map((format) => new Option(title(format), format, false, format === preferred));
  formatChoice.replaceChildren(...offers);
}

/** `state` has the `answer`, the names of its `outputs`, the chosen `output` and a preferred `format`. Null hides the panel. */
export function showPanel(state) {
  for (const address of addresses) URL.revokeObjectURL(address);
  addresses = [];
  shown = state;
  panel.hidden = !state;
  panel.disabled = false;
  byId("output-field").hidden = !state || state.outputs.length === 1;
  if (!state) return;
  byId("report").textContent = reportInWords(state.answer.report);
  outputChoice.replaceChildren(...state.outputs.map((name) => new Option(nameOf(name), name, false, name === state.output)));
  offerFormats(state);
  writeSnippets();
  listInputs(state.answer.call.files);
}

/** While other work runs, what the panel offers may no longer be what the form asks for. */
export function lockPanel(isLocked) {
  panel.disabled = isLocked;
}

formatChoice.addEventListener("input", writeSnippets);
quality.addEventListener("input", writeSnippets);
for (const copy of document.querySelectorAll("[data-copy]")) {
  copy.addEventListener("click", async () => {
    const code = byId(copy.dataset.copy);
    code.closest("details").open = true;
    getSelection().selectAllChildren(code);
    // Over plain HTTP, browsers give only localhost a clipboard.
    const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    say(isCopied ? "Copied." : "Selected below: copy it from there.");
  });
}
