// The field of one input or option, built from the server's declaration. A blank stands for the default.

import { button, element, listed, rounded } from "../helpers.js";
import { labelOf, nameOf } from "./words.js";

// "1,200" is left for the server to refuse: it may mean 1.2 or 1200.
const DECIMAL_COMMA = /^(?!-?[1-9]\d{0,2},\d{3}$)-?\d*,\d+$/;

let fieldCount = 0;

/** A label, a control, a note on its state, and its help. */
class Field {
  constructor(name, control, help) {
    const id = `help-${fieldCount++}`;
    this.name = name;
    this.control = control;
    this.note = element("small", { className: "note" });
    control.name = name;
    control.setAttribute("aria-describedby", id);
    const caption = control.type === "checkbox" ? [control, labelOf(name)] : [labelOf(name), control];
    const label = element("label", {}, ...caption);
    this.element = element("div", { className: "field" }, label, this.note, element("small", { id }, help));
  }
}

/** `onChoose(files)` gets what the user has picked, which is nothing after Remove. */
export class FileField extends Field {
  constructor({ name }, help, { takesSeveral, onChoose }) {
    super(name, element("input", { type: "file", multiple: takesSeveral }), help);
    this.remove = button("Remove", () => onChoose([]), { ariaLabel: `Remove the ${nameOf(name).toLowerCase()}` });
    this.note.before(this.remove);
    this.element.classList.add("drop");
    this.control.addEventListener("change", () => {
      const files = [...this.control.files];
      this.show(this.file); // Some browsers empty the control when its dialog is cancelled.
      if (files.length) onChoose(files);
    });
  }

  show(file) {
    const carrier = new DataTransfer();
    if (file) carrier.items.add(file);
    this.file = file;
    this.control.files = carrier.files;
    this.remove.hidden = !file || this.control.multiple;
  }
}

function controlFor({ control, choices, default: preset, may_be_negative }) {
  if (control === "switch") return element("input", { type: "checkbox", defaultChecked: preset });
  if (control === "choice") {
    const others = choices.filter((choice) => choice !== String(preset));
    return element("select", {}, new Option(preset ?? "default", ""), ...others.map((choice) => new Option(choice)));
  }
  // A browser's own number field drops a decimal comma without a word, and a phone's number keys have no minus.
  const inputMode = control === "number" && !may_be_negative ? "decimal" : "text";
  return element("input", { inputMode, placeholder: preset ?? "", autocapitalize: "off", spellcheck: false });
}

/** With `sliderReach`, a logarithmic slider runs that many powers of ten to each side of the usual value. */
export class OptionField extends Field {
  constructor(option, help, { sliderReach, onEdit }) {
    super(option.name, controlFor(option), help);
    this.option = option;
    this.control.addEventListener("input", () => {
      this.#follow();
      onEdit();
    });
    if (sliderReach) this.#addSlider(sliderReach, onEdit);
  }

  /** As the server takes it. It is blank for the default, and while another field overrides this one. */
  get value() {
    const { control, option } = this;
    if (control.disabled) return "";
    if (option.control === "switch") return control.checked === control.defaultChecked ? "" : String(control.checked);
    const text = control.value.trim();
    return option.control === "number" && DECIMAL_COMMA.test(text) ? text.replace(",", ".") : text;
  }

  set value(text) {
    const { control, option } = this;
    if (option.control === "switch") control.checked = text ? text === "true" : control.defaultChecked;
    else if (option.control === "choice") control.value = text === String(option.default) ? "" : text;
    else control.value = text;
    this.#follow();
  }

  /** `other` is the field that takes this one's place, or nothing. */
  overrideBy(other) {
    this.overriddenBy = other;
    this.control.disabled = Boolean(other);
    if (this.slider) this.slider.disabled = Boolean(other);
    this.#follow();
  }

  /** Shows the number that the server has chosen for a blank, or nothing until it has. */
  showChosen(chosen) {
    if (this.value || this.option.default !== null) return;
    this.control.placeholder = chosen == null ? "automatic" : `automatic: ${rounded(chosen)}`;
    if (chosen) this.centreOn(chosen);
  }

  centreOn(usual) {
    if (!this.slider) return;
    this.usual = usual;
    this.#follow();
  }

  #addSlider(reach, onEdit) {
    this.slider = element("input", { type: "range", min: -reach, max: reach, step: 0.01, value: 0 });
    this.slider.ariaLabel = nameOf(this.name);
    this.usual = this.option.default ?? 1;
    this.note.before(this.slider);
    this.slider.addEventListener("input", () => {
      this.control.value = rounded(this.usual * 10 ** this.slider.valueAsNumber);
      this.#follow();
      onEdit();
    });
  }

  /** Brings the slider and the note into step with the control. */
  #follow() {
    if (this.slider) {
      const number = Number(this.value || this.usual);
      if (number >= 0) this.slider.value = Math.max(Math.log10(number / this.usual), this.slider.min);
      this.slider.ariaValueText = this.value || "automatic";
    }
    const numbers = this.option.control === "numbers" ? this.value.split(",").filter(Boolean) : [];
    if (this.overriddenBy) this.note.textContent = `Not used: it comes from the ${nameOf(this.overriddenBy).toLowerCase()}.`;
    else if (numbers.length === 2) this.note.textContent = `Two numbers: ${listed(numbers)}. Decimals take a point.`;
    else this.note.textContent = "";
  }
}
