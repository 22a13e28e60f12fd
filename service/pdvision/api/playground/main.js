// Opens the tab that the address names, and hands the page's events to it. The address is #tab, or #tab/task.

import { fetchDeclarations } from "./api.js";
import { byId } from "./helpers.js";
import { watchKey } from "./key.js";
import { say } from "./notices.js";
import { Screen } from "./screen.js";
import { TABS } from "./tabs/index.js";

const tabLinks = document.querySelectorAll("nav a");

let current = null;

function writeAddress() {
  const { tab, form } = current;
  if (Object.keys(tab.tasks).length > 1) history.replaceState(null, "", `#${tab.name}/${form.task}`);
}

function followAddress() {
  const [name, task] = location.hash.slice(1).split("/");
  current?.close();
  current = screens.find(({ tab }) => tab.name === name) ?? screens[0];
  for (const link of tabLinks) link.ariaCurrent = link.hash === `#${current.tab.name}`;
  current.open(task);
  writeAddress();
}

function onDrop(event) {
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  if (files.length) current.takeFiles(files, event.target.closest(".drop")?.querySelector("input").name);
}

function onKey({ ctrlKey, metaKey, key, target }) {
  const isTyping = ["text", "number", "password"].includes(target.type);
  if ((ctrlKey || metaKey) && key === "z" && !isTyping) current.tab.drawing?.undo();
}

const declarations = await fetchDeclarations().catch((error) => {
  say(`${error.message} Reload the page.`);
  throw error;
});
const screens = TABS.map((tab) => new Screen(tab, declarations, writeAddress));
document.querySelector("aside").append(...screens.map(({ form }) => form.element));

for (const link of tabLinks) {
  link.addEventListener("click", (event) => {
    if (link.ariaCurrent === "true") event.preventDefault();
  });
}
addEventListener("hashchange", followAddress);
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", onDrop);
addEventListener("keydown", onKey);
addEventListener("planechange", () => current.tab.drawing?.redraw());
byId("again").addEventListener("click", () => current.update());
byId("download").addEventListener("click", () => current.download());
byId("format").addEventListener("input", ({ target }) => (current.choice.format = target.value));
byId("output").addEventListener("input", ({ target }) => {
  current.choice = { output: target.value };
  current.update();
});

followAddress();
watchKey(() => current.update());
