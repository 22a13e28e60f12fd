// What the page says: its state above the image, and errors and warnings on it.

const notices = document.getElementById("notices");

export function say(text) {
  document.getElementById("status").textContent = text;
}

export function warn(textContent, className = "") {
  return notices.appendChild(Object.assign(document.createElement("li"), { textContent, className }));
}

export function clearNotices(kind = "li") {
  for (const notice of notices.querySelectorAll(kind)) notice.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
}

/** Names the field at fault as the form does, and marks it. */
export function showError(error, form) {
  const input = form.elements.namedItem(error.field ?? "");
  const label = input?.labels?.[0] ?? input?.querySelector("legend");
  input?.setAttribute("aria-invalid", "true");
  const name = label ? `${label.firstChild.data.trim()}: ` : "";
  warn(error.status === 401 ? "This server needs a valid API key." : name + error.message, "error");
}

notices.addEventListener("click", ({ target }) => getSelection().isCollapsed && target.closest("li")?.remove());
