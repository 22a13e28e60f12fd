// What stands under the image: the report in words, the download, and the request to copy.

import { apiKey } from "./api.js";

const byId = (id) => document.getElementById(id);
const METHODS = { solver: "The solver", network: "The network", crf: "The learned CRF" };
const EXTENSIONS = { png: "png", tiff: "tiff", "x-npy": "npy", "x-portable-floatmap": "pfm" };
const rounded = (value) => Number(value.toPrecision(2));

let urls = [];

function inWords(report) {
  const time = report.elapsed_ms < 1000 ? `${Math.ceil(report.elapsed_ms)} ms` : `${rounded(report.elapsed_ms / 1000)} s`;
  const name = METHODS[report.method] + (report.model ? ` “${report.model}”` : "");
  const words = [`${name} took ${time} on the ${report.device === "cuda" ? "GPU" : "CPU"}.`];
  if (report.sigma) words.push(`It removed noise of σ = ${rounded(report.sigma)}.`);
  if (report.error_bound !== null) {
    words.push(`Proven: the result is within ${report.error_bound.toPrecision(2)} (RMS) of the exact answer.`);
  } else if (report.lower_bound !== null) {
    const gap = Math.max(report.energy - report.lower_bound, 0) / (Math.abs(report.energy) || 1);
    words.push(`Proven: ${gap < 1e-9 ? "no other labelling has a lower energy" : `its energy is within ${rounded(100 * gap)}% of the optimum`}.`);
  } else if (report.sigma === null) {
    words.push("This method proves no bound on its error.");
  }
  return words.join(" ");
}

const forShell = (text) => (/^[\w@=.,:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
// In -F, curl gives commas and semicolons a meaning unless the name is in double quotes.
const forCurl = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`);

function asCurl({ task, files, options }, target) {
  const fields = [
    ...Object.entries(files).map(([name, file]) => `${name}=@${forCurl(file.name)}`),
    ...Object.entries(options).map(([name, value]) => `${name}=${value}`),
  ];
  const key = apiKey() ? ['-H "Authorization: Bearer $API_KEY"'] : [];
  const url = forShell(new URL(`v1/${task}`, location).href);
  return ["curl", ...key, ...fields.map((field) => `-F ${forShell(field)}`), url, "-o", target].join(" ");
}

function asPython({ task, files, options: { format, ...options } }, output) {
  const named = Object.entries(files).map(([name, file]) => [name, file.name]);
  const parts = [...named, ...Object.entries(options)].map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return [
    ...(apiKey() ? ["import os"] : []),
    "from pdvision_client import Client",
    "",
    `client = Client(${JSON.stringify(new URL(".", location).href)}${apiKey() ? ', api_key=os.environ["API_KEY"]' : ""})`,
    `result = client.${task.replace("-", "_")}(${parts.join(", ")})`,
    `print(result.${output}.shape, result.report)`,
  ].join("\n");
}

function link(anchor, file, name) {
  urls.push(URL.createObjectURL(file));
  return Object.assign(anchor, { href: urls.at(-1), download: name });
}

const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

export function showAnswer(answer) {
  urls.splice(0).forEach(URL.revokeObjectURL);
  Object.assign(byId("answer"), { hidden: !answer, className: "" });
  if (!answer) return;
  const { call, output, file, report } = answer;
  const target = `${call.task}-${output}.${EXTENSIONS[file.type.split("/")[1]]}`;
  byId("report").textContent = inWords(report);
  byId("warnings").replaceChildren(...report.warnings.map((warning) => element("li", warning)));
  link(byId("download"), file, target).textContent = `Download ${target}`;
  byId("curl").textContent = asCurl(call, target);
  byId("python").textContent = asPython(call, output);
  const inputs = [...new Set(Object.values(call.files))].map((input) => link(element("a", input.name), input, input.name));
  byId("inputs").replaceChildren("It reads:", ...inputs);
}

export const markOutdated = () => byId("answer").classList.add("outdated");

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const code = byId(button.dataset.copy);
    code.closest("details").open = true;
    getSelection().selectAllChildren(code);
    // Over plain HTTP, browsers give only localhost a clipboard.
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    byId("status").textContent = copied ? "Copied." : "Selected below: copy it from there.";
  });
}
