import { post } from "./api.js";
import { valueOf } from "./fields.js";
import { pictureOf } from "./pictures.js";

const BACKGROUND = "#0040ff";
const form = document.getElementById("cut-form");
const marks = document.getElementById("marks");
const { tool, undo, clear, box, weight, output } = form.elements;

let history = [{ strokes: [], box: "" }];
let unfinished = null;

const brush = () => Math.max(Math.max(marks.width, marks.height) / 100, 3);
const boxNumbers = () => box.value.trim().split(/\s*[,\s]\s*/).map(Number);

function paint(pen, strokes) {
  Object.assign(pen, { lineWidth: brush(), lineCap: "round", lineJoin: "round" });
  for (const { colour, points } of strokes) {
    pen.strokeStyle = colour;
    pen.beginPath();
    pen.moveTo(points[0][0] - 0.01, points[0][1]); // A line of no length leaves no dot.
    for (const point of points) pen.lineTo(...point);
    pen.stroke();
  }
}

function redraw() {
  const pen = marks.getContext("2d");
  pen.clearRect(0, 0, marks.width, marks.height);
  paint(pen, [...history.at(-1).strokes, ...(unfinished && unfinished.colour !== "box" ? [unfinished] : [])]);
  Object.assign(pen, { lineWidth: brush() / 2, strokeStyle: "#ffb000" });
  if (boxNumbers().length === 4) pen.strokeRect(...boxNumbers());
  undo.disabled = clear.disabled = history.length === 1;
}

function changed() {
  box.value = history.at(-1).box;
  redraw();
  form.dispatchEvent(new Event("input"));
}

function record(change) {
  history.push({ ...history.at(-1), ...change });
  changed();
}

function onPoint(phase, point) {
  if (phase === "down") unfinished = { colour: tool.value, points: [] };
  if (!unfinished) return;
  const stroke = unfinished;
  stroke.points.push(point);
  const sides = point.map((at, axis) => Math.abs(at - stroke.points[0][axis]) + 1);
  if (stroke.colour === "box") box.value = [...point.map((at, axis) => Math.min(at, stroke.points[0][axis])), ...sides].join();
  if (phase !== "up") return redraw();
  unfinished = null;
  if (stroke.colour !== "box") record({ strokes: [...history.at(-1).strokes, stroke] });
  else if (Math.min(...sides) > 2) record({ box: box.value });
  else changed();
}

undo.addEventListener("click", () => history.pop() && changed());
clear.addEventListener("click", () => record({ strokes: [], box: "" }));
box.addEventListener("change", () => record({ box: box.value }));
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && !form.hidden && event.target !== box) undo.click();
});

async function strokesFile(strokes) {
  const layer = new OffscreenCanvas(marks.width, marks.height);
  paint(layer.getContext("2d"), strokes);
  return new File([await layer.convertToBlob()], "strokes.png");
}

export const cut = {
  form,
  samples: ["coffee.jpg"],
  drawing: true,
  wipeAt: 0,
  onPoint,
  local: ["tool", "box"],
  onNewFile() {
    [history, box.value] = [[{ strokes: [], box: "" }], ""];
  },
  async run(files, before, job) {
    redraw();
    const { strokes } = history.at(-1);
    const colours = new Set(strokes.map((stroke) => stroke.colour));
    const boxed = box.value.trim();
    if (!boxed && !(colours.has(BACKGROUND) && colours.size > 1)) {
      return { hint: "Draw on the object and on the background, or drag a box around the object." };
    }
    const options = { weight: valueOf(weight), output: output.value };
    if (boxed) options.box = boxNumbers().some(Number.isNaN) ? boxed : boxNumbers();
    if (strokes.length) [files.scribbles, options.background] = [await strokesFile(strokes), BACKGROUND];
    const call = { task: "segment", files, options };
    const { file, report } = await post(call, job);
    return { call, output: options.output, file, report, picture: await pictureOf(file, null, job, before.range) };
  },
};
