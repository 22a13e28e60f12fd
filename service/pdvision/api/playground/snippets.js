// A call as a command and as a program.

import { apiKey } from "./api.js";

const forShell = (text) => (/^[\w@=.,:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
// In -F, curl gives commas and semicolons a meaning unless the name is in double quotes.
const forCurl = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`);
const forPython = (value) => (value === true ? "True" : JSON.stringify(value));

/** Each field's file name. Files that share one, as a rig's two views often do, get their field's name before it. */
export function fileNames(files) {
  const clashes = (file) => Object.values(files).some((other) => other !== file && other.name === file.name);
  return Object.entries(files).map(([field, file]) => [field, clashes(file) ? `${field}-${file.name}` : file.name]);
}

export function asCurl({ task, files, options }, target) {
  const fields = [
    ...fileNames(files).map(([field, name]) => `${field}=@${forCurl(name)}`),
    ...Object.entries(options).map(([name, value]) => `${name}=${value}`),
  ];
  const key = apiKey() ? ['-H "Authorization: Bearer $API_KEY"'] : [];
  const url = forShell(new URL(`v1/${task}`, location).href);
  return ["curl --fail", ...key, ...fields.map((field) => `-F ${forShell(field)}`), url, "-o", target].join(" ");
}

export function asPython({ task, files, options: { format, ...options } }) {
  const parts = [...fileNames(files), ...Object.entries(options)].map(([name, value]) => `${name}=${forPython(value)}`);
  return [
    "# In a clone of pdvision: pip install ./client",
    ...(apiKey() ? ["import os"] : []),
    "from pdvision_client import Client",
    "",
    `client = Client(${JSON.stringify(new URL(".", location).href)}${apiKey() ? ', api_key=os.environ["API_KEY"]' : ""})`,
    `result = client.${task.replace("-", "_")}(${parts.join(", ")})`,
    `print(result.${options.output}.shape, result.report)`,
  ].join("\n");
}
