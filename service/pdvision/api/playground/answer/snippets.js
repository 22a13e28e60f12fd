// A call as a shell command and as a Python program. Each saves the same file as the Download button.

import { apiKey } from "../api.js";

const KEY_COMMENT = "# First set API_KEY to your key: export API_KEY=...";
// A browser replaces these when it saves a file, and trims dots and spaces at the ends of its name.
const UNSAVEABLE = /[\p{C}"*/:<>?\\|~]|^[.\s]|[.\s]$/gu;

const forShell = (text) => (/^[\w@=.,:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
// In -F, curl gives commas and semicolons a meaning unless the name is in double quotes.
const forCurl = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`);
const forPython = (value) => JSON.stringify(value);
const addressOf = (task) => new URL(`v1/${task}`, location).href;

/** The name as it is once a browser has saved the file. */
export const saveable = (name) => name.replace(UNSAVEABLE, "_");

/** Each field's file name. Files that share one, as a rig's two views often do, get their field's name before it. */
export function fileNames(files) {
  const clashes = (file) => Object.values(files).some((other) => other !== file && other.name === file.name);
  return Object.entries(files).map(([field, file]) => [field, clashes(file) ? saveable(`${field}-${file.name}`) : file.name]);
}

export function asCurl({ task, files, options }, target) {
  const fields = [
    ...fileNames(files).map(([field, name]) => `${field}=@${forCurl(name)}`),
    ...Object.entries(options).map(([name, value]) => `${name}=${value}`),
  ];
  const words = ["curl --fail", ...fields.map((field) => `-F ${forShell(field)}`)];
  if (apiKey()) words.push('-H "Authorization: Bearer $API_KEY"');
  words.push(forShell(addressOf(task)), "-o", forShell(`./${target}`));
  return [...(apiKey() ? [KEY_COMMENT] : []), words.join(" ")].join("\n");
}

export function asPython({ task, files, options }, target) {
  const uploads = fileNames(files).map(([field, name]) => `${forPython(field)}: Path(${forPython(name)}).read_bytes()`);
  const values = Object.entries(options).map(([name, value]) => `${forPython(name)}: ${forPython(value)}`);
  return [
    "# pip install httpx",
    ...(apiKey() ? [KEY_COMMENT, "import os"] : []),
    "from pathlib import Path",
    "",
    "import httpx",
    "",
    "response = httpx.post(",
    `    ${forPython(addressOf(task))},`,
    `    files={${uploads.join(", ")}},`,
    `    data={${values.join(", ")}},`,
    ...(apiKey() ? ['    headers={"Authorization": "Bearer " + os.environ["API_KEY"]},'] : []),
    "    timeout=None,",
    ")",
    "if response.is_error:",
    "    raise SystemExit(response.text)",
    `Path(${forPython(target)}).write_bytes(response.content)`,
  ].join("\n");
}
