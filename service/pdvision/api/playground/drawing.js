// Strokes and a box on the image, with their history. The form has `tool`, `brush`, `undo`, `clear` and perhaps `box`.

import { magnification } from "./viewer.js";

const marks = document.getElementById("marks");
// Each ink is one channel, so that a blend at a stroke's rim tells whose it is.
const INKS = { object: "#f00", mask: "#f00", second: "#0f0", background: "#00f", erase: "#000" };
const isTyped = ({ type }) => ["text", "number", "password"].includes(type);
const BLANK = { strokes: [], box: "" };

function paint(pen, strokes) {
  for (const { tool, lineWidth, points } of strokes) {
    const globalCompositeOperation = tool === "erase" ? "destination-out" : "source-over";
    Object.assign(pen, { lineWidth, strokeStyle: INKS[tool], lineCap: "round", lineJoin: "round", globalCompositeOperation });
    pen.beginPath();
    pen.moveTo(points[0][0] + 0.49, points[0][1] + 0.5); // A line of no length leaves no dot.
    for (const [x, y] of points) pen.lineTo(x + 0.5, y + 0.5);
    pen.stroke();
  }
}

export function drawingOn(form) {
  const { tool, brush, undo, clear, box = new Option() } = form.elements;
  const boxNumbers = () => box.value.trim().split(/\s*[,\s]\s*/).map(Number);
  let history = [BLANK];
  let unfinished = null;

  /** Without `finished`, the strokes that the result already shows are left out. */
  function redraw(finished = true) {
    const pen = marks.getContext("2d");
    pen.reset();
    paint(pen, [...(finished ? history.at(-1).strokes : []), ...(unfinished && unfinished.tool !== "box" ? [unfinished] : [])]);
    Object.assign(pen, { lineWidth: 3 / magnification(), strokeStyle: "#ffb000" });
    if (boxNumbers().length === 4) pen.strokeRect(...boxNumbers());
    undo.disabled = clear.disabled = history.length === 1;
  }

  function restore() {
    box.value = history.at(-1).box;
    redraw();
  }

  function changed() {
    restore();
    form.dispatchEvent(new Event("input"));
  }

  function record(change) {
    history.push({ ...history.at(-1), ...change });
    changed();
  }

  function onPoint(phase, point) {
    // The brush's size is on the screen, so that zooming in makes it finer.
    if (phase === "down") unfinished = { tool: tool.value, lineWidth: Math.max(brush.value / magnification(), 1), points: [] };
    if (!unfinished) return;
    const stroke = unfinished;
    stroke.points.push(point);
    const sides = point.map((at, axis) => Math.abs(at - stroke.points[0][axis]) + 1);
    if (stroke.tool === "box") box.value = [...point.map((at, axis) => Math.min(at, stroke.points[0][axis])), ...sides].join();
    if (phase === "down" || phase === "move") return redraw();
    unfinished = null;
    if (phase === "cancel" || (stroke.tool === "box" && Math.min(...sides) <= 2)) restore();
    else record(stroke.tool === "box" ? { box: box.value } : { strokes: [...history.at(-1).strokes, stroke] });
  }

  /** A grey PNG in which the red, green and blue inks have these values, and the rest is 0. */
  async function asFile(name, values) {
    const pen = new OffscreenCanvas(marks.width, marks.height).getContext("2d", { willReadFrequently: true });
    paint(pen, history.at(-1).strokes);
    const image = pen.getImageData(0, 0, marks.width, marks.height);
    for (let at = 0, { data } = image; at < data.length; at += 4) {
      const ink = data[at] >= Math.max(data[at + 1], data[at + 2]) ? 0 : data[at + 1] >= data[at + 2] ? 1 : 2;
      data[at] = data[at + 1] = data[at + 2] = data[at + 3] > 100 ? values[ink] : 0;
      data[at + 3] = 255;
    }
    pen.putImageData(image, 0, 0);
    return new File([await pen.canvas.convertToBlob()], name);
  }

  undo.addEventListener("click", () => history.length > 1 && history.pop() && changed());
  clear.addEventListener("click", () => record(BLANK));
  box.addEventListener("change", () => record({ box: box.value }));
  addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && event.key === "z" && !form.hidden && !isTyped(event.target)) undo.click();
  });

  return {
    redraw,
    asFile,
    boxNumbers,
    tools: () => new Set(history.at(-1).strokes.map((stroke) => stroke.tool)),
    asMode: {
      form,
      wipeAt: 0,
      local: ["tool", "brush", "box"],
      draws: () => tool.value !== "move",
      onPoint: (phase, point) => tool.value === "move" || onPoint(phase, point),
      onNewFile: () => ([history, box.value] = [[BLANK], ""]),
    },
  };
}
