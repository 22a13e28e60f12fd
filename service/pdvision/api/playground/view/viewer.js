// The image: before and after with a wipe, zoom and pan, and one pen for mouse, touch and keyboard.
// A spot is a place in the viewport, in CSS pixels. A pixel is a place in the image, and may lie outside it.

import { byId, clamp } from "../helpers.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LARGEST_SCALE = 64;
const ZOOM_STEP = 1.5;
const SHARP_PIXELS_FROM = 2.5; // The magnification from which the image's pixels are drawn as squares.
const ARROW_STEPS = 40; // across the view
const CURSOR_MARGIN = 30; // CSS pixels that the view keeps between the keyboard's cursor and its edge
const RIGHT_BUTTON = 2;

const viewport = byId("viewport");
const scene = byId("scene");
const after = byId("after");
const divider = byId("divider");
const cursor = byId("cursor");
const wipe = byId("wipe");
const fingers = new Map();

let tab;
let size = [0, 0]; // of the image
let scale = 1;
let corner = [0, 0]; // the spot of the image's top left corner
let isFitted = true;
let penPixel = [0, 0];
let penIsDown = false;

const room = () => [viewport.clientWidth, viewport.clientHeight];
const fittedScale = () => Math.min(...room().map((side, axis) => side / size[axis]));
const pixelAt = (spot) => spot.map((at, axis) => (at - corner[axis]) / scale);

/** CSS pixels for each of the image's. */
export const magnification = () => scale;

/** The wipe crosses what is visible, so that it stays in sight at any zoom. */
const visibleSpan = () => ({ start: Math.max(corner[0], 0), length: Math.min(room()[0], scale * size[0]) });

function layOut() {
  if (scene.hidden) return;
  if (isFitted) scale = fittedScale();
  const spare = room().map((side, axis) => side - scale * size[axis]);
  corner = corner.map((at, axis) => (spare[axis] > 0 ? spare[axis] / 2 : clamp(at, spare[axis], 0)));
  const [left, top, width, height] = [...corner, ...size.map((side) => scale * side)].map((length) => `${length}px`);
  Object.assign(scene.style, { left, top, width, height });
  scene.classList.toggle("enlarged", scale * devicePixelRatio > SHARP_PIXELS_FROM);
  byId("zoom").value = `${Math.round(100 * scale * devicePixelRatio)}%`;

  const { start, length } = visibleSpan();
  const at = start + (length * wipe.value) / 100;
  after.style.clipPath = `inset(0 0 0 ${at - corner[0]}px)`;
  divider.style.left = `${at}px`;
  const isInThePensWay = Boolean(tab.drawing) && wipe.value % 100 === 0;
  divider.hidden = after.hidden || isInThePensWay;
}

/** What lies at the spot `anchor` stays there. */
function zoomTo(wanted, anchor = room().map((side) => side / 2)) {
  const next = clamp(wanted, Math.min(fittedScale(), 1 / devicePixelRatio), Math.max(LARGEST_SCALE, fittedScale()));
  corner = corner.map((at, axis) => anchor[axis] - ((anchor[axis] - at) * next) / scale);
  scale = next;
  isFitted = next === fittedScale();
  layOut();
}

function panBy(step) {
  corner = corner.map((at, axis) => at + step[axis]);
  layOut();
}

function draw(canvas, plane) {
  canvas.hidden = !plane;
  canvas.width = plane?.bitmap.width ?? 0;
  canvas.height = plane?.bitmap.height ?? 0;
  if (plane) canvas.getContext("2d").drawImage(plane.bitmap, 0, 0);
}

/** A plane is { bitmap, width, height }, or null. The zoom stays while the size does. */
export function showPlanes(inputPlane, resultPlane) {
  scene.hidden = !inputPlane;
  byId("empty").hidden = Boolean(inputPlane);
  divider.hidden = true;
  draw(byId("before"), inputPlane);
  draw(after, resultPlane);
  const newSize = [inputPlane?.width ?? 0, inputPlane?.height ?? 0];
  if (String(newSize) !== String(size)) {
    size = newSize;
    isFitted = true;
    penIsDown = false;
    penPixel = size.map((side) => side / 2);
  }
  layOut();
}

/** The tab's `onPoint` gets "down", "move", "up" or "cancel", and a pixel. While its drawing `isActive`, dragging draws. */
export function useViewerFor(next) {
  tab = next;
  wipe.value = tab.wipeAt;
  viewport.classList.toggle("drawing", Boolean(tab.drawing));
}

function movePen(phase, pixel = penPixel) {
  penPixel = pixel;
  if (phase !== "move") penIsDown = phase === "down";
  cursor.classList.toggle("down", penIsDown);
  [cursor.style.left, cursor.style.top] = pixel.map((at, axis) => `${(100 * at) / size[axis]}%`);
  tab.onPoint?.(phase, pixel.map(Math.floor));
}

function spotOf(event) {
  const box = viewport.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function pinch(finger, spot) {
  const other = [...fingers.values()].find((each) => each !== finger).spot;
  const distanceTo = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
  const middle = spot.map((at, axis) => (at + other[axis]) / 2);
  zoomTo((scale * distanceTo(spot)) / distanceTo(finger.spot), middle);
  panBy(spot.map((at, axis) => (at - finger.spot[axis]) / 2));
}

function moveWipe([x]) {
  const { start, length } = visibleSpan();
  wipe.value = (100 * (x - start)) / length;
  layOut();
}

viewport.addEventListener("pointerdown", (event) => {
  if (scene.hidden || event.button === RIGHT_BUTTON) return;
  const spot = spotOf(event);
  const isOnDivider = event.target === divider;
  viewport.setPointerCapture(event.pointerId);
  viewport.classList.remove("keyed");
  fingers.set(event.pointerId, { spot, isOnDivider });
  const draws = tab.drawing?.isActive && !event.button && !event.shiftKey && !isOnDivider;
  if (fingers.size > 1) movePen("cancel"); // The first finger of a pinch has drawn nothing.
  else movePen(draws ? "down" : "move", pixelAt(spot));
});

viewport.addEventListener("pointermove", (event) => {
  if (scene.hidden) return;
  const finger = fingers.get(event.pointerId);
  const spot = spotOf(event);
  if (!finger || penIsDown) movePen("move", pixelAt(spot));
  else if (fingers.size > 1) pinch(finger, spot);
  else if (finger.isOnDivider) moveWipe(spot);
  else panBy(spot.map((at, axis) => at - finger.spot[axis]));
  if (finger) finger.spot = spot;
});

for (const phase of ["up", "cancel"]) {
  viewport.addEventListener(`pointer${phase}`, (event) => {
    if (fingers.delete(event.pointerId) && penIsDown) movePen(phase);
  });
}

/** The wheel's movement that doubles the zoom. It may count lines, and a touchpad's pinch comes as small steps with Ctrl. */
function wheelPerDoubling(event) {
  if (event.deltaMode !== WheelEvent.DOM_DELTA_PIXEL) return 10;
  return event.ctrlKey ? 100 : 300;
}

function onWheel(event) {
  if (scene.hidden) return;
  event.preventDefault();
  zoomTo(scale * 2 ** (-event.deltaY / wheelPerDoubling(event)), spotOf(event));
}

const ZOOM_KEYS = {
  "+": () => zoomTo(ZOOM_STEP * scale),
  "=": () => zoomTo(ZOOM_STEP * scale),
  "-": () => zoomTo(scale / ZOOM_STEP),
  0: () => zoomTo(fittedScale()),
  1: () => zoomTo(1 / devicePixelRatio),
};

function moveCursor(direction) {
  const step = Math.max((Math.max(...size) * fittedScale()) / (ARROW_STEPS * scale), 1);
  movePen("move", penPixel.map((at, axis) => clamp(at + step * direction[axis], 0, size[axis] - 1)));
  const spot = penPixel.map((at, axis) => corner[axis] + scale * at);
  panBy(spot.map((at, axis) => clamp(at, CURSOR_MARGIN, room()[axis] - CURSOR_MARGIN) - at));
}

viewport.addEventListener("keydown", (event) => {
  const { key } = event;
  if (scene.hidden || event.ctrlKey || event.metaKey || !(key in ARROWS || key in ZOOM_KEYS || key === " ")) return;
  event.preventDefault();
  if (key in ZOOM_KEYS) return ZOOM_KEYS[key]();
  viewport.classList.add("keyed");
  if (key === " ") movePen(penIsDown ? "up" : "down");
  else moveCursor(ARROWS[key]);
});
viewport.addEventListener("blur", () => {
  if (penIsDown && !fingers.size) movePen("up");
});
viewport.addEventListener("wheel", onWheel, { passive: false });
for (const [id, key] of [["fit", 0], ["actual", 1]]) {
  byId(id).addEventListener("click", () => {
    if (!scene.hidden) ZOOM_KEYS[key]();
  });
}
wipe.addEventListener("input", layOut);
new ResizeObserver(layOut).observe(viewport);
