// The two pictures on show, with a slider for each axis of a stack beyond height and width.

import { showAfter, showBefore } from "./viewer.js";

const row = document.getElementById("slices");
const indices = () => [...row.querySelectorAll("input")].map((slider) => slider.valueAsNumber);

let before, after;

function slider([name, length]) {
  const label = document.createElement("label");
  const input = Object.assign(document.createElement("input"), { type: "range", max: length - 1, value: length >> 1 });
  const caption = () => `${name}: ${input.valueAsNumber + 1} of ${length}`;
  label.append(caption(), input);
  input.addEventListener("input", () => (label.firstChild.data = caption()));
  return label;
}

export function setBefore(picture) {
  if (picture === before) return;
  before = picture;
  row.replaceChildren(...(picture?.further ?? []).map(slider));
  showBefore(picture?.slice(indices()));
  setAfter(null);
}

export function setAfter(picture) {
  after = picture;
  showAfter(picture?.slice(indices()));
}

row.addEventListener("input", () => {
  showBefore(before.slice(indices()));
  setAfter(after);
});
