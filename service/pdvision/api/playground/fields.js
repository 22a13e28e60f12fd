// The forms' fields. A number may have a logarithmic slider beside it, and a blank means the service's default.

const sliderOf = (number) => number.closest(".field").querySelector("[data-decades]");
const rounded = (value) => Number(value.toPrecision(2));

function follow(number, value = number.valueAsNumber) {
  if (value > 0) Object.assign(sliderOf(number), { value: Math.log10(value), ariaValueText: rounded(value) });
}

/** Fits the slider to data whose values span `unit`. */
export function setUnit(number, unit) {
  const slider = sliderOf(number);
  [slider.min, slider.max] = slider.dataset.decades.split(" ").map((end) => (Number(end) + Math.log10(unit)).toFixed(2));
  follow(number);
}

export function setValue(number, value) {
  number.value = rounded(value);
  follow(number);
}

/** Shows what the service has chosen for a blank. */
export function setChosen(number, value) {
  if (number.value) return;
  number.placeholder = value ? `automatic: ${rounded(value)}` : "automatic";
  follow(number, value);
}

/** The fields that are filled in and on show, as options. */
export function given(...inputs) {
  const filled = inputs.filter((input) => input.value.trim() && !input.disabled && !input.closest(".field").hidden);
  return Object.fromEntries(filled.map((input) => [input.name, input.type === "number" ? input.valueAsNumber : input.value.trim()]));
}

export function setFile(input, file) {
  const carrier = new DataTransfer();
  if (file) carrier.items.add(file);
  input.files = carrier.files;
}

for (const slider of document.querySelectorAll("[data-decades]")) {
  const number = slider.closest(".field").querySelector("[type=number]");
  setUnit(number, 1);
  slider.addEventListener("input", () => (number.value = slider.ariaValueText = rounded(10 ** slider.value)));
  number.addEventListener("input", () => follow(number));
}
