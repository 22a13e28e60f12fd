// One tab at work: it turns the form into a call, and shows the answer. It keeps both while another tab is open.

import { Answer } from "./answer/answer.js";
import { chosenDownload, lockPanel, save, showPanel } from "./answer/panel.js";
import { UNAUTHORIZED, fetchSample } from "./api.js";
import { placeFiles } from "./form/dropping.js";
import { TaskForm } from "./form/form.js";
import { nameOf } from "./form/words.js";
import { byId, sleep } from "./helpers.js";
import { clearNotices, say, showError, warn } from "./notices.js";
import { pictureOfInput } from "./view/pictures.js";
import { showPictures } from "./view/planes.js";
import { useViewerFor } from "./view/viewer.js";
import { exclusively } from "./work.js";

const PAUSE_MS = 250; // A slider in motion, or a word half typed, sends nothing.

export class Screen {
  #input = null; // the picture of the first subject
  #answer = null;
  #arrival = null; // Work that puts new files into the form. An edit in the meantime does not lose them.
  #remarks = []; // on the files that were dropped
  #isDownloading = false;
  /** The output and the format that the user has chosen, if any. */
  choice = {};

  constructor(tab, declarations, onTask) {
    this.tab = tab;
    this.form = new TaskForm(tab, declarations, {
      onEdit: () => this.#edited(),
      onFiles: (files, field) => this.takeFiles(files, field),
      onSample: () => this.#takeSample(),
      onTask: () => {
        onTask();
        this.#edited();
      },
    });
    tab.drawing?.attachTo(this.form);
  }

  /** With `task`, the form switches to that one. */
  open(task) {
    if (Object.hasOwn(this.tab.tasks, task) && task !== this.form.task) {
      this.form.setTask(task);
      this.#answer = null;
    }
    this.form.element.hidden = false;
    useViewerFor(this.tab);
    this.update();
  }

  close() {
    this.form.element.hidden = true;
    this.#input = null;
    this.#isDownloading = false;
    this.tab.drawing?.useFor(null, false);
    this.tab.present?.(null);
    showPictures(null, null);
    showPanel(null);
  }

  takeFiles(dropped, aimedAt) {
    this.#arrival = async (job) => {
      const { files, remarks } = await placeFiles(dropped, aimedAt, this.form, job);
      job.signal.throwIfAborted();
      if (this.form.give(files)) this.#forgetSubject();
      this.#answer = null;
      this.#remarks = remarks;
    };
    this.update();
  }

  /** After a pause, does whatever is still needed to show the form's answer. */
  async update(pauseMs = 0) {
    clearNotices();
    if (this.#isDownloading) warn("The download was dropped, since the settings changed.");
    this.#isDownloading = false;
    lockPanel(true);
    const outcome = await exclusively(async (job) => {
      if (pauseMs) await sleep(pauseMs);
      job.signal.throwIfAborted();
      await this.#arrival?.(job);
      this.#arrival = null;
      return this.#compute(job);
    });
    if (!outcome) return;
    const { value, error, isCancelled } = outcome;
    if (error?.status !== UNAUTHORIZED) this.#arrival = null;
    if (!value) this.choice.output = null; // It may be the one that failed, and its list is about to go.
    if (!value?.isDone) this.#present(null);
    if (isCancelled) say("Cancelled.");
    else if (error) say("No result.");
    else say(value.hint ?? "Done.");
    byId("again").hidden = Boolean(value);

    for (const remark of this.#remarks) warn(remark);
    for (const advice of this.#input?.advice ?? []) warn(advice, this.form);
    if (error) showError(this.#withOwnField(error), this.form);
    if (value?.isDone) for (const warning of this.#answer.report.warnings) warn(warning, this.form);
  }

  async download() {
    const { answer, output, delivery, name } = chosenDownload();
    clearNotices(".error");
    this.#isDownloading = true;
    lockPanel(true);
    const outcome = await exclusively((job) => answer.encoded(output, delivery, job));
    if (!outcome) return;
    this.#isDownloading = false;
    lockPanel(false);
    if (outcome.error) showError(outcome.error, this.form);
    if (!outcome.value) return say(outcome.error ? "No download." : "Cancelled.");
    say("Done.");
    for (const warning of outcome.value.warnings) warn(warning, this.form);
    save(outcome.value.file, name);
  }

  #edited() {
    this.#answer = null;
    this.#remarks = [];
    this.update(PAUSE_MS);
  }

  /** The earlier image goes at once, so that nothing is drawn on it while the new one is being read. */
  #forgetSubject() {
    this.choice = {};
    this.#input = null;
    this.tab.drawing?.forget();
    this.#present(null);
  }

  #takeSample() {
    const { files: names, options } = this.tab.sample;
    this.#arrival = async (job) => {
      const files = {};
      for (const [input, name] of Object.entries(names)) files[input] = await fetchSample(name, job);
      job.signal.throwIfAborted();
      this.form.giveSample(files, options);
      this.#forgetSubject();
      this.#answer = null;
      this.#remarks = [];
    };
    this.update();
  }

  /** Gives a `hint` at what the user must do first, or `isDone` once the answer is on show. */
  async #compute(job) {
    const { tab, form } = this;
    await this.#readInput(job);
    if (!Object.keys(form.files).length) return { hint: "" };
    if (!this.#input) return { hint: `Now choose the ${nameOf(tab.subjects[0]).toLowerCase()}.` };
    if (!this.#answer) {
      const call = { task: form.task, files: { ...form.files }, options: form.options };
      const hint = await tab.prepare?.(call, this.#input);
      job.signal.throwIfAborted();
      if (hint) return { hint };
      this.#answer = new Answer(call, this.#input);
    }
    const answer = this.#answer;
    const { output, atOnce, pictures } = this.#outputsOf(answer);
    await answer.compute([output, ...atOnce], job);
    await answer.preview([output, ...pictures], job);
    job.signal.throwIfAborted();
    await this.#present(answer);
    return { isDone: true };
  }

  /** Shows a new input at once, without the answer that belonged to the one before. */
  async #readInput(job) {
    const file = this.form.files[this.tab.subjects[0]];
    const earlier = this.#input;
    let input = null;
    try {
      if (file) input = await pictureOfInput(file, this.form.readingOptions, job);
    } finally {
      job.signal.throwIfAborted();
      this.#input = input;
    }
    if (input !== earlier) await this.#present(null);
    job.signal.throwIfAborted();
  }

  #outputsOf(answer) {
    const declared = { offered: this.form.declaration.outputs, atOnce: [], pictures: [] };
    const outputs = { ...declared, ...this.tab.outputs?.(answer.call, answer.input) };
    const output = outputs.offered.includes(this.choice.output) ? this.choice.output : outputs.offered[0];
    return { ...outputs, output };
  }

  /** Shows the input with this answer, or alone. */
  async #present(answer) {
    const { tab, form } = this;
    const { offered = [], output } = answer ? this.#outputsOf(answer) : {};
    const pictures = answer?.pictures ?? {};
    // A kernel or a point cloud does not lie on the image, so the first output stays on show.
    const shown = pictures[output] && output !== "psf" ? output : offered[0];
    const before = pictures.rectified ?? this.#input;
    form.showAutomatic(this.#input, answer?.report);
    showPanel(answer && { answer, outputs: offered, output, format: this.choice.format });
    tab.drawing?.useFor(this.#input, Boolean(answer));
    await Promise.all([tab.present?.(answer, shown), showPictures(before, pictures[shown] ?? null, pictures[shown]?.width)]);
  }

  /** The server's previews call every upload `file`. */
  #withOwnField(error) {
    if (error.field === "file") error.field = this.#input ? null : this.tab.subjects[0];
    return error;
  }
}
