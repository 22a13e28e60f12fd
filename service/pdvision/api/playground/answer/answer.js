// The result of one call. It keeps each output's file, so that showing and converting one computes nothing again.

import { convert, preview, runTask } from "../api.js";

// These have the input's values, so they are shown with its black and white.
const LIKE_THE_INPUT = ["image", "cutout", "rectified"];
// These are no pictures, and come in one format.
const OTHER_FILES = { points: "ply" };

export class Answer {
  files = {};
  pictures = {};
  report = null;

  /** `input` is the picture of the call's first file. */
  constructor(call, input) {
    this.call = call;
    this.input = input;
  }

  /** Makes sure of these outputs' files. Those that are missing are computed together. */
  async compute(names, job) {
    const missing = [...new Set(names)].filter((name) => !this.files[name]);
    if (!missing.length) return;
    const { files, report } = await runTask(this.call, missing, job);
    Object.assign(this.files, files);
    this.report ??= report;
  }

  /** Makes sure of these outputs' pictures. */
  async preview(names, job) {
    for (const name of names.filter((each) => !(each in OTHER_FILES))) this.pictures[name] ??= await this.#pictureOf(name, job);
  }

  /** Those that can hold the output. Its file has the first. */
  formatsOf(name) {
    return this.pictures[name]?.formats ?? [OTHER_FILES[name]];
  }

  /** Gives the output's `file` in the format that `delivery` names, and `warnings` of what that loses. */
  async encoded(name, delivery, job) {
    if (delivery.format === this.formatsOf(name)[0]) return { file: this.files[name], warnings: [] };
    return convert(this.files[name], { ...this.#readingOptions(name), ...delivery }, job);
  }

  #readingOptions(name) {
    return { output_name: name, axes: this.input.axes, nodata: this.call.options.nodata };
  }

  async #pictureOf(name, job) {
    const { input } = this;
    const file = this.files[name];
    if (name === "image" && input.is_plain && !this.call.options.dtype) return { ...input, planes: [file] };
    const ranges = LIKE_THE_INPUT.includes(name) ? JSON.stringify(input.ranges) : null;
    return preview(file, { ...this.#readingOptions(name), ranges }, job);
  }
}
