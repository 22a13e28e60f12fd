// The page's names for the API's fields, and the server's sentences with those names in them.

import { button } from "../helpers.js";

// Any other field is called by its own name, with spaces.
const NAMES = {
  blur: "Blur σ",
  dtype: "Result type",
  jpeg_quality: "Quality",
  left: "Left view",
  nodata: "No-data value",
  psf: "Point spread function",
  right: "Right view",
  scribbles: "Strokes file",
  sigma: "Noise σ",
};
const UNITS = { baseline: "metres", blur: "pixels", focal_length: "pixels", voxel_size: "µm", wavelength: "nm" };
// These names, and those with an underscore, mean the field wherever they stand. "Weight" may be just a word.
const JARGON = ["dtype", "nodata", "psf", "sigma"];
const SWITCH_STATES = { true: "on", false: "off" };
const NAME_OR_SETTING = /\b([a-z][a-z_]*)(?:=([\w.,+-]*\w))?/g;

export function nameOf(field) {
  return NAMES[field] ?? field[0].toUpperCase() + field.slice(1).replaceAll("_", " ");
}

export const labelOf = (field) => (field in UNITS ? `${nameOf(field)}, in ${UNITS[field]}` : nameOf(field));
export const settingOf = (field, value) => `${nameOf(field)}: ${SWITCH_STATES[value] ?? value}`;

/** Splits a sentence of the server's into text, and what `render(name, value)` makes of each field that it names. */
function withFields(text, isField, render) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(NAME_OR_SETTING)) {
    const [whole, name, value] = match;
    if (!isField(name) || !(value || name.includes("_") || JARGON.includes(name))) continue;
    parts.push(text.slice(end, match.index), render(name, value));
    end = match.index + whole.length;
  }
  return [...parts, text.slice(end)];
}

/** A field's name becomes a link to it, and `name=value` a button that sets it. */
export function inPageWords(text, form) {
  return withFields(text, (name) => form.has(name), (name, value) => {
    if (value) return button(settingOf(name, value), () => form.set(name, value), { className: "setting" });
    return button(nameOf(name), () => form.focus(name), { className: "link" });
  });
}

/** The same as plain text, for the help under a field. */
export function helpText(text, names) {
  const quoted = (name, value) => `“${value ? settingOf(name, value) : nameOf(name)}”`;
  return withFields(text, (name) => names.includes(name), quoted).join("");
}
