// What the page says: its state above the image, and errors and warnings on it.

import { UNAUTHORIZED } from "./api.js";
import { inPageWords, nameOf } from "./form/words.js";
import { button, byId, element } from "./helpers.js";

const notices = byId("notices");

export function say(text) {
  byId("status").textContent = text;
}

function addNotice(className, parts) {
  const dismiss = button("×", () => notice.remove(), { className: "dismiss", ariaLabel: "Dismiss" });
  const notice = element("li", { className }, element("span", {}, ...parts), dismiss);
  notices.append(notice);
}

/** With a `form`, the text is the server's, and each setting that it names leads to that field. */
export function warn(text, form = null) {
  addNotice("warning", form ? inPageWords(text, form) : [text]);
}

/** Names the field at fault as the form does, and marks it. */
export function showError(error, form) {
  if (error.status === UNAUTHORIZED) return addNotice("error", ["This server needs a valid API key."]);
  const parts = inPageWords(error.message, form);
  if (form.has(error.field)) {
    form.markInvalid(error.field);
    parts.unshift(button(nameOf(error.field), () => form.focus(error.field), { className: "link" }), ": ");
  } else if (error.field) {
    parts.unshift(`${nameOf(error.field)}: `);
  }
  addNotice("error", parts);
}

export function clearNotices(selector = "li") {
  for (const notice of notices.querySelectorAll(selector)) notice.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
}
