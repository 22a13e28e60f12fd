// The forms' fields: sliders' values, files, and errors beside their cause.

const status = document.getElementById("status");

export const valueOf = (slider) => Number((10 ** slider.value).toPrecision(2));

export function setValue(slider, value) {
  slider.value = Math.log10(value);
  labelSliders();
}

export function labelSliders() {
  for (const slider of document.querySelectorAll("[data-log]")) {
    if (!slider.previousElementSibling) slider.before(Object.assign(document.createElement("span"), { className: "value" }));
    slider.previousElementSibling.textContent = slider.ariaValueText = valueOf(slider);
  }
}

export function setFile(input, file) {
  const carrier = new DataTransfer();
  if (file) carrier.items.add(file);
  input.files = carrier.files;
}

export function say(text) {
  Object.assign(status, { textContent: text, className: "" });
}

export function clearError() {
  document.getElementById("error")?.remove();
  for (const input of document.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

export function showError(error, form) {
  clearError();
  if (error.status === 401) document.getElementById("key-field").hidden = false;
  const input = error.status === 401 ? document.getElementById("key") : form.elements.namedItem(error.field ?? "");
  const field = input?.closest(".field");
  const beside = field && !field.hidden;
  Object.assign(status, { textContent: beside ? "No result: see the marked field." : error.message, className: "error" });
  if (!beside) return;
  const textContent = error.status === 401 ? "This server needs a valid key." : error.message;
  field.append(Object.assign(document.createElement("p"), { id: "error", className: "error", role: "alert", textContent }));
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-describedby", "error");
}
