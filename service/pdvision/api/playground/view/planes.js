// The input and the result on show, with a slider and a Play button for each axis beyond height and width.

import { button, byId, element, sleep } from "../helpers.js";
import { planeOf, stretchInWords } from "./pictures.js";
import { showPlanes } from "./viewer.js";

const FRAME_MS = 100;
const PLAYABLE = ["T", "Z", "N"];
const row = byId("slices");

let shown = { before: null, after: null };
let sliders = [];
let playing = null;
let latestDrawing = 0;

/** Each slider's index. */
export const indicesOnShow = () => sliders.map((slider) => slider.valueAsNumber);

function displayNote({ before, after }, indices) {
  const notes = [];
  const [ofInput, ofResult] = [before, after].map((picture) => picture && stretchInWords(picture, indices));
  if (ofInput) notes.push(`Contrast is stretched on the screen: black to white is ${ofInput}.`);
  if (ofResult && ofResult !== ofInput) notes.push(`In the result, black to white is ${ofResult}.`);
  if (before?.step > 1) notes.push(`The screen has 1 of every ${before.step} rows and columns. The download has all.`);
  return notes.join(" ");
}

async function draw() {
  const drawing = ++latestDrawing;
  const { before, after, width } = shown;
  const indices = indicesOnShow();
  const planes = await Promise.all([before && planeOf(before, indices, width), after && planeOf(after, indices)]);
  if (drawing === latestDrawing) {
    showPlanes(...planes);
    byId("display").textContent = displayNote(shown, indices);
    dispatchEvent(new Event("planechange"));
  }
  for (const plane of planes) plane?.bitmap.close();
}

function stopPlaying() {
  if (playing) playing.control.textContent = "Play";
  playing = null;
}

async function togglePlaying(slider, control, step) {
  const wasPlaying = playing?.slider === slider;
  stopPlaying();
  if (wasPlaying) return;
  const own = { slider, control };
  playing = own;
  control.textContent = "Pause";
  while (playing === own) {
    slider.value = (slider.valueAsNumber + 1) % (Number(slider.max) + 1);
    await Promise.all([step(), sleep(FRAME_MS)]);
  }
}

function addSlider({ name, length }) {
  const slider = element("input", { type: "range", max: length - 1, value: name === "Z" ? length >> 1 : 0, ariaLabel: name });
  const caption = element("span");
  const writeCaption = () => (caption.textContent = `${name}: ${slider.valueAsNumber + 1} of ${length}`);
  function step() {
    writeCaption();
    return draw();
  }
  writeCaption();
  slider.addEventListener("input", step);
  const play = button("Play", () => togglePlaying(slider, play, step), { hidden: !PLAYABLE.includes(name) });
  row.append(element("div", { className: "slice" }, caption, slider, play));
  return slider;
}

/** Either picture may be null. `width` shows only the left part of the input. The sliders stay while the axes do. */
export function showPictures(before, after, width = before?.width) {
  if (before === shown.before && after === shown.after && width === shown.width) return Promise.resolve();
  if (JSON.stringify(before?.sliders) !== JSON.stringify(shown.before?.sliders)) {
    stopPlaying();
    row.replaceChildren();
    sliders = (before?.sliders ?? []).map(addSlider);
  }
  shown = { before, after, width };
  return draw();
}
