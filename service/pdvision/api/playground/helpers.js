// Small things that every module needs.

export const byId = (id) => document.getElementById(id);

/** Text among the children stays text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

export const rounded = (value, digits = 2) => Number(value.toPrecision(digits));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const product = (numbers) => numbers.reduce((total, number) => total * number, 1);
export const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
export const listed = (words) => new Intl.ListFormat("en-GB").format(words);

/** The entries of an object for which `keeps(name, value)` holds. */
export function filtered(object, keeps) {
  return Object.fromEntries(Object.entries(object).filter(([name, value]) => keeps(name, value)));
}
