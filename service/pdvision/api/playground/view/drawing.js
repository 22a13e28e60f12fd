// The tools that draw strokes and a box on the image, with their history.

import { button, byId, clamp, element } from "../helpers.js";
import { indicesOnShow } from "./planes.js";
import { paint, planeSliders, strokesOn } from "./strokes.js";
import { magnification } from "./viewer.js";

const blank = () => ({ strokes: [], box: "" });
const LEAST_BOX_SIDE = 3; // pixels. A smaller box was a click.
// Of the box, and of outlines.
const LINE_COLOUR = "#00e5ff";
const LINE_WIDTH = 2; // CSS pixels
const marks = byId("marks");

function radio(value, title) {
  return element("label", {}, element("input", { type: "radio", name: "tool", value }), title);
}

/** Leaves only a line around what the canvas holds. */
function keepOutline(pen, width) {
  const filled = new OffscreenCanvas(marks.width, marks.height);
  filled.getContext("2d").drawImage(marks, 0, 0);
  pen.save();
  pen.resetTransform();
  for (const x of [-width, width]) {
    for (const y of [-width, width]) pen.drawImage(filled, x, y);
  }
  pen.globalCompositeOperation = "destination-out";
  pen.drawImage(filled, 0, 0);
  pen.globalCompositeOperation = "source-in";
  pen.fillStyle = LINE_COLOUR;
  pen.fillRect(0, 0, marks.width, marks.height);
  pen.restore();
}

/**
 * `tools` are the titles by tool. `input` is the file input that the strokes stand for, and that takes their place.
 * With `marksHoles`, a stroke belongs to the plane on show, and shrinks to its outline once the result has filled it.
 */
export class Drawing {
  #history = [blank()];
  #unfinished = null;
  #picture = null;
  #geometry = "";
  #isOutlined = false;

  constructor({ title, tools, input, marksHoles = false }) {
    this.input = input;
    this.marksHoles = marksHoles;
    const radios = Object.entries({ ...tools, move: "Move" }).map(([tool, name]) => radio(tool, name));
    radios[0].control.checked = true;
    this.brush = element("input", { type: "range", min: 2, max: 80, value: 8 });
    this.allPlanes = element("input", { type: "checkbox" });
    this.allPlanesLabel = element("label", { hidden: true }, this.allPlanes, "Paint on all planes");
    this.undoButton = button("Undo", () => this.undo(), { disabled: true });
    this.clearButton = button("Clear", () => this.#record(blank()), { disabled: true });
    this.element = element(
      "fieldset",
      { className: "fields" },
      element("legend", {}, title),
      element("div", { className: "tools" }, ...radios),
      element("label", {}, "Brush", this.brush),
      this.allPlanesLabel,
      element("div", { className: "row" }, this.undoButton, this.clearButton),
    );
  }

  get strokes() {
    return this.#history.at(-1).strokes;
  }

  get isActive() {
    return Boolean(this.#picture) && !this.element.disabled && this.#tool !== "move";
  }

  /** The form holds the option `box`, if its task has one, and hears of each change. */
  attachTo(form) {
    this.form = form;
  }

  forget() {
    this.#history = [blank()];
    this.allPlanes.checked = false;
  }

  /** Strokes do not outlive the size and the axes that they were drawn on. */
  useFor(picture, hasResult) {
    this.#picture = picture;
    this.#isOutlined = this.marksHoles && hasResult;
    this.element.disabled = Boolean(this.form.files[this.input]);
    this.allPlanesLabel.hidden = !picture || !this.marksHoles || !planeSliders(picture).length;
    const geometry = picture ? `${picture.axes} ${picture.shape}` : this.#geometry;
    if (geometry !== this.#geometry) this.forget();
    this.#geometry = geometry;
    this.redraw();
  }

  undo() {
    if (this.#history.length === 1) return;
    this.#history.pop();
    this.#announce();
  }

  onPoint(phase, pixel) {
    if (phase === "down" && this.isActive) {
      // The brush's size is on the screen, so that zooming in makes it finer.
      const lineWidth = Math.max(this.brush.value / magnification(), 1);
      const isOnOnePlane = !this.allPlanesLabel.hidden && !this.allPlanes.checked;
      this.#unfinished = { tool: this.#tool, lineWidth, points: [], plane: isOnOnePlane ? this.#plane : null };
    }
    const stroke = this.#unfinished;
    if (!stroke) return;
    stroke.points.push(pixel);
    if (phase === "up" || phase === "cancel") this.#unfinished = null;
    if (phase === "up" && stroke.tool === "box" && this.#boxOf(stroke)) this.#record({ box: this.#boxOf(stroke) });
    else if (phase === "up" && this.#leavesInk(stroke)) this.#record({ strokes: [...this.strokes, stroke] });
    else this.redraw();
  }

  redraw() {
    const { width = 0, height = 0, step = 1 } = this.#picture ?? {};
    marks.width = Math.ceil(width / step);
    marks.height = Math.ceil(height / step);
    this.undoButton.disabled = this.#history.length === 1;
    this.clearButton.disabled = this.#history.length === 1;
    if (!this.#picture || this.element.disabled) return;

    const pen = marks.getContext("2d");
    const unfinished = this.#unfinished;
    const strokes = strokesOn(this.strokes, this.#plane);
    if (unfinished && this.#leavesInk(unfinished)) strokes.push(unfinished);
    pen.scale(1 / step, 1 / step);
    paint(pen, strokes);
    if (this.#isOutlined && strokes.length && !unfinished) keepOutline(pen, Math.ceil(LINE_WIDTH / magnification() / step));

    const box = unfinished?.tool === "box" ? this.#boxOf(unfinished) : this.#boxField?.value;
    const sides = (box ?? "").split(",").map(Number);
    pen.lineWidth = LINE_WIDTH / magnification();
    pen.strokeStyle = LINE_COLOUR;
    if (sides.length === 4) pen.strokeRect(...sides);
  }

  get #tool() {
    return this.element.querySelector("[name=tool]:checked").value;
  }

  get #boxField() {
    return this.form.option("box");
  }

  get #plane() {
    return indicesOnShow().slice(0, planeSliders(this.#picture).length);
  }

  /** A stroke that never enters the image leaves none, though a wide brush may reach its border. */
  #leavesInk({ tool, points }) {
    const { width, height } = this.#picture;
    return tool !== "box" && points.some(([x, y]) => x >= 0 && y >= 0 && x < width && y < height);
  }

  /** Gives "x,y,width,height" of the dragged box as far as it covers the image, or null if that is next to nothing. */
  #boxOf({ points }) {
    const size = [this.#picture.width, this.#picture.height];
    const [first, last] = [points[0], points.at(-1)].map((point) => point.map((at, axis) => clamp(at, 0, size[axis] - 1)));
    const corner = first.map((at, axis) => Math.min(at, last[axis]));
    const sides = first.map((at, axis) => Math.abs(at - last[axis]) + 1);
    return Math.min(...sides) < LEAST_BOX_SIDE ? null : [...corner, ...sides].join();
  }

  #record(change) {
    this.#history.at(-1).box = this.#boxField?.value ?? ""; // It may have been typed.
    this.#history.push({ ...this.#history.at(-1), ...change });
    this.#announce();
  }

  #announce() {
    if (this.#boxField) this.#boxField.value = this.#history.at(-1).box;
    this.#isOutlined = false;
    this.redraw();
    this.form.events.onEdit();
  }
}
