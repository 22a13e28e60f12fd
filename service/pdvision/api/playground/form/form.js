// A tab's form, with a field for every input and option that the server declares for its task.

import { button, element, filtered, listed } from "../helpers.js";
import { FileField, OptionField } from "./fields.js";
import { helpText, settingOf } from "./words.js";

// These say how to read the file, so they hold for every task that is run on it.
const READING_OPTIONS = ["axes", "nodata", "volume", "batch"];

/** `events` has `onEdit()`, `onFiles(files, field)`, `onSample()` and `onTask()`. */
export class TaskForm {
  /** The chosen files, by the name of their input. */
  files = {};
  #fileFields = new Map();
  #optionFields = new Map();
  #sample = null;

  constructor(tab, declarations, events) {
    this.tab = tab;
    this.declarations = declarations;
    this.events = events;
    this.element = element("form", { id: `${tab.name}-form`, autocomplete: "off", hidden: true });
    this.element.addEventListener("input", () => this.#listSettingsInUse());
    this.element.addEventListener("submit", (event) => event.preventDefault());
    this.first = element("div", { className: "fields" });
    this.rest = element("div", { className: "fields" });
    this.inUse = element("small");
    this.more = element("details", {}, element("summary", {}, "More settings", this.inUse), this.rest);
    this.cleared = element("p", { className: "cleared", hidden: true });
    this.subjects = element("div", { className: "fields" });
    const actions = element("div", { className: "row" }, button("Take the sample", events.onSample));
    if (tab.subjects.length === 2) actions.append(button("Swap", () => this.#swap()));
    this.element.append(this.subjects, actions, this.cleared, ...this.#taskChooser());
    this.element.append(tab.drawing?.element ?? "", this.first, this.more);
    this.setTask(Object.keys(tab.tasks)[0]);
    this.#fill(tab.presets ?? {});
  }

  get declaration() {
    return this.declarations[this.task];
  }

  /** The options that are not blank. */
  get options() {
    return Object.fromEntries([...this.#optionFields].map(([name, field]) => [name, field.value]).filter(([, value]) => value));
  }

  /** What a preview needs to read the file as the task will. */
  get readingOptions() {
    const given = filtered(this.options, (name) => READING_OPTIONS.includes(name));
    return this.has("volume") ? { volume: "false", ...given } : given;
  }

  has(name) {
    return this.#fileFields.has(name) || this.#optionFields.has(name);
  }

  option(name) {
    return this.#optionFields.get(name);
  }

  /** Builds the task's fields. Of what was set, only the files and the way to read them stay. */
  setTask(task) {
    const kept = this.readingOptions;
    this.task = task;
    this.cleared.hidden = true; // One task's weight is not another's.
    if (this.chooser) this.chooser.value = task;
    const { inputs, options } = this.declaration;
    const names = [...inputs, ...options].map(({ name }) => name);
    const help = ({ description }) => helpText(description, names);
    this.#fileFields = new Map(inputs.map((input) => [input.name, this.#fileField(input, help(input))]));
    this.#optionFields = new Map(options.map((option) => [option.name, this.#optionField(option, help(option))]));

    const elementsOf = (chosen) => chosen.map((name) => this.#field(name).element);
    const { subjects, firstFields } = this.tab;
    this.subjects.replaceChildren(...elementsOf(subjects));
    this.first.replaceChildren(...elementsOf(firstFields.filter((name) => this.has(name))));
    const others = new Set([...READING_OPTIONS.filter((name) => this.has(name)), ...names]);
    this.rest.replaceChildren(...elementsOf([...others].filter((name) => ![...subjects, ...firstFields].includes(name))));
    this.#setFiles(filtered(this.files, (name) => this.has(name)));
    this.#fill(kept);
  }

  /** Takes files by the name of their input. Tells whether they replace the subject, and so have cleared the form. */
  give(files) {
    const isNewSubject = this.tab.subjects.some((name) => files[name] && this.files[name]);
    if (isNewSubject) this.#startAfresh(files);
    else this.#setFiles({ ...this.files, ...files });
    return isNewSubject;
  }

  giveSample(files, options = {}) {
    this.#startAfresh(files);
    this.#fill(options);
    this.#sample = { files, options };
  }

  set(name, value) {
    this.#fill({ [name]: value });
    this.events.onEdit();
  }

  focus(name) {
    this.#reveal(name);
    this.#field(name).control.focus();
  }

  markInvalid(name) {
    this.#reveal(name);
    this.#field(name).control.setAttribute("aria-invalid", "true");
  }

  /** Fits the sliders to the input, and shows what the server's `report`, if any, says it chose. */
  showAutomatic(input, report) {
    for (const [name, { usual }] of Object.entries(this.tab.sliders ?? {})) {
      const field = this.option(name);
      if (!field) continue;
      if (field.suitedTo !== input && input && usual) field.centreOn(usual(input.span || 1, this.task));
      field.suitedTo = input;
      field.showChosen(report?.[name]);
    }
  }

  #field(name) {
    return this.#fileFields.get(name) ?? this.#optionFields.get(name);
  }

  #reveal(name) {
    if (this.more.contains(this.#field(name).element)) this.more.open = true;
  }

  #taskChooser() {
    const tasks = Object.entries(this.tab.tasks);
    if (tasks.length === 1) return [];
    this.chooser = element("select", { name: "task" }, ...tasks.map(([task, title]) => new Option(title, task)));
    this.chooser.addEventListener("input", () => {
      this.setTask(this.chooser.value);
      this.events.onTask();
    });
    return [element("label", {}, "Task", this.chooser)];
  }

  #fileField(input, help) {
    const onChoose = (files) => {
      if (files.length) return this.events.onFiles(files, input.name);
      this.#setFiles(filtered(this.files, (name) => name !== input.name));
      this.events.onEdit();
    };
    return new FileField(input, help, { takesSeveral: this.tab.subjects.includes(input.name), onChoose });
  }

  #optionField(option, help) {
    return new OptionField(option, help, { sliderReach: this.tab.sliders?.[option.name]?.reach, onEdit: this.events.onEdit });
  }

  #fill(options) {
    for (const [name, value] of Object.entries(options)) {
      if (this.option(name)) this.option(name).value = value;
    }
    this.#listSettingsInUse();
  }

  /** No setting acts unseen: those that are folded away stand in the fold's title. */
  #listSettingsInUse() {
    const folded = this.#inWords(this.files, this.options, (name) => this.rest.contains(this.#field(name).element));
    this.inUse.textContent = folded.join("; ");
  }

  #inWords(files, options, keeps = () => true) {
    const settings = [...Object.entries(files).map(([name, file]) => [name, file.name]), ...Object.entries(options)];
    return settings.filter(([name]) => keeps(name)).map(([name, value]) => settingOf(name, value));
  }

  #setFiles(files) {
    this.files = files;
    for (const [name, field] of this.#fileFields) field.show(files[name]);
    for (const [input, overridden] of Object.entries(this.tab.overrides ?? {})) {
      for (const name of overridden) this.option(name)?.overrideBy(files[input] ? input : null);
    }
    this.#listSettingsInUse();
  }

  #swap() {
    const [first, second] = this.tab.subjects;
    const swapped = { ...this.files, [first]: this.files[second], [second]: this.files[first] };
    this.#setFiles(filtered(swapped, (_, file) => file));
    this.events.onEdit();
  }

  /** Whatever was set was for the earlier file, so it is cleared. The user may take it back. */
  #startAfresh(files) {
    const presets = { ...this.tab.presets, ...this.#sample?.options };
    const ownOptions = filtered(this.options, (name, value) => value !== presets[name]);
    const sampleFiles = Object.values(this.#sample?.files ?? {});
    const ownFiles = filtered(this.files, (name, file) => !files[name] && !sampleFiles.includes(file));
    this.#sample = null;
    for (const field of this.#optionFields.values()) field.value = "";
    this.#fill(this.tab.presets ?? {});
    this.#setFiles(files);
    this.#offerToRestore(ownOptions, ownFiles);
  }

  #offerToRestore(options, files) {
    const settings = this.#inWords(files, options).map((setting) => `“${setting}”`);
    const restore = () => {
      this.cleared.hidden = true;
      this.#setFiles({ ...filtered(files, (name) => this.has(name)), ...this.files });
      this.#fill(options);
      this.events.onEdit();
    };
    this.cleared.hidden = !settings.length;
    this.cleared.replaceChildren(`Cleared with the last file: ${listed(settings)}. `, button("Restore", restore));
  }
}
