// The image: before and after with a wipe, zoom and pan, and one pen for mouse, touch and keyboard.

const [viewport, empty, scene, before, after, marks, divider, cursor, wipe, zoom] =
  "viewport empty scene before after marks divider cursor wipe zoom".split(" ").map((id) => document.getElementById(id));
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MOST_SCALE = 64;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const room = () => [viewport.clientWidth, viewport.clientHeight];
const size = () => [before.width, before.height];
const fitted = () => Math.min(...room().map((side, axis) => side / size()[axis]));
const fingers = new Map();

let mode, place, penIsDown, fits;
let [scale, corner] = [1, [0, 0]];

/** Screen pixels for each of the image's. */
export const magnification = () => scale;

function draw(canvas, picture) {
  Object.assign(canvas, { width: picture?.width ?? 0, height: picture?.height ?? 0, hidden: !picture });
  if (picture) canvas.getContext("2d").drawImage(picture, 0, 0);
}

/** The wipe crosses what is visible, so that it stays in sight at any zoom. */
const visibleSpan = () => [Math.max(corner[0], 0), Math.min(room()[0], scale * before.width)];

function layOut() {
  if (scene.hidden) return;
  if (fits) scale = fitted();
  const spare = room().map((side, axis) => side - scale * size()[axis]);
  corner = corner.map((at, axis) => (spare[axis] > 0 ? spare[axis] / 2 : clamp(at, spare[axis], 0)));
  const [left, top, width, height] = [...corner, ...size().map((side) => scale * side)].map((length) => `${length}px`);
  Object.assign(scene.style, { left, top, width, height });
  scene.classList.toggle("enlarged", scale * devicePixelRatio > 2.5);
  zoom.value = `${Math.round(100 * scale * devicePixelRatio)}%`;
  const [start, length] = visibleSpan();
  const at = start + (length * wipe.value) / 100;
  after.style.clipPath = `inset(0 0 0 ${at - corner[0]}px)`;
  divider.style.left = `${at}px`;
  divider.hidden = after.hidden || (mode.draws && wipe.value % 100 === 0);
}

/** What lies at `anchor` stays there. */
function zoomTo(wanted, anchor = room().map((side) => side / 2)) {
  const next = clamp(wanted, Math.min(fitted(), 1 / devicePixelRatio), Math.max(MOST_SCALE, fitted()));
  corner = corner.map((at, axis) => anchor[axis] - ((anchor[axis] - at) * next) / scale);
  [scale, fits] = [next, next === fitted()];
  layOut();
}

function panBy(step) {
  corner = corner.map((at, axis) => at + step[axis]);
  layOut();
}

/** Zoom and marks stay while the size does. */
export function showBefore(picture) {
  const resized = picture?.width !== before.width || picture?.height !== before.height;
  [scene.hidden, empty.hidden] = [!picture, Boolean(picture)];
  draw(before, picture);
  if (!resized) return;
  [fits, penIsDown, place] = [true, false, size().map((side) => side / 2)];
  Object.assign(marks, { width: before.width, height: before.height });
  showAfter(null);
}

export function showAfter(picture) {
  draw(after, picture);
  divider.hidden = true;
  layOut();
}

/** While its `draws()` holds, dragging is the pen's. Its `onPoint` gets "down", "move", "up" or "cancel", and a pixel. */
export function useFor(next) {
  [mode, wipe.value] = [next, next.wipeAt];
  viewport.classList.toggle("drawing", Boolean(mode.draws));
  showBefore(null);
}

function point(phase, pixel = place) {
  place = pixel.map((at, axis) => clamp(at, 0, size()[axis] - 1));
  if (phase !== "move") penIsDown = phase === "down";
  cursor.classList.toggle("down", penIsDown);
  [cursor.style.left, cursor.style.top] = place.map((at, axis) => `${(100 * at) / size()[axis]}%`);
  mode.onPoint?.(phase, place.map(Math.floor));
}

function spotOf(event) {
  const box = viewport.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

const pixelAt = (spot) => spot.map((at, axis) => (at - corner[axis]) / scale);

viewport.addEventListener("pointerdown", (event) => {
  if (scene.hidden || event.button === 2) return;
  const spot = spotOf(event);
  viewport.setPointerCapture(event.pointerId);
  viewport.classList.remove("keyed");
  fingers.set(event.pointerId, { spot, wipes: event.target === divider });
  const draws = mode.draws?.() && !event.button && !event.shiftKey && event.target !== divider;
  if (fingers.size > 1) point("cancel"); // The first finger of a pinch has drawn nothing.
  else point(draws ? "down" : "move", pixelAt(spot));
});

viewport.addEventListener("pointermove", (event) => {
  if (scene.hidden) return;
  const [finger, spot] = [fingers.get(event.pointerId), spotOf(event)];
  if (!finger || penIsDown) point("move", pixelAt(spot));
  else if (fingers.size > 1) {
    const other = [...fingers.values()].find((each) => each !== finger).spot;
    const [was, now] = [finger.spot, spot].map(([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1);
    zoomTo((scale * now) / was, spot.map((at, axis) => (at + other[axis]) / 2));
    panBy(spot.map((at, axis) => (at - finger.spot[axis]) / 2));
  } else if (finger.wipes) {
    const [start, length] = visibleSpan();
    wipe.value = (100 * (spot[0] - start)) / length;
    layOut();
  } else panBy(spot.map((at, axis) => at - finger.spot[axis]));
  if (finger) finger.spot = spot;
});

for (const phase of ["up", "cancel"]) {
  viewport.addEventListener(`pointer${phase}`, (event) => fingers.delete(event.pointerId) && penIsDown && point(phase));
}

viewport.addEventListener("wheel", (event) => {
  if (scene.hidden) return;
  event.preventDefault();
  // A touchpad's pinch comes as small steps with Ctrl.
  zoomTo(scale * 2 ** (-event.deltaY / (event.deltaMode ? 10 : event.ctrlKey ? 100 : 300)), spotOf(event));
}, { passive: false });

const VIEWS = {
  "+": () => zoomTo(1.5 * scale),
  "=": () => zoomTo(1.5 * scale),
  "-": () => zoomTo(scale / 1.5),
  0: () => zoomTo(fitted()),
  1: () => zoomTo(1 / devicePixelRatio),
};

viewport.addEventListener("keydown", (event) => {
  const { key } = event;
  if (scene.hidden || event.ctrlKey || event.metaKey || !(key in ARROWS || key in VIEWS || key === " ")) return;
  event.preventDefault();
  if (key in VIEWS) return VIEWS[key]();
  viewport.classList.add("keyed");
  if (key === " ") return point(penIsDown ? "up" : "down");
  const step = Math.max((Math.max(...size()) * fitted()) / (40 * scale), 1);
  point("move", place.map((at, axis) => at + step * ARROWS[key][axis]));
  panBy(place.map((at, axis) => corner[axis] + scale * at).map((at, axis) => clamp(at, 30, room()[axis] - 30) - at));
});
viewport.addEventListener("blur", () => penIsDown && !fingers.size && point("up"));
document.getElementById("fit").addEventListener("click", () => scene.hidden || VIEWS[0]());
document.getElementById("actual").addEventListener("click", () => scene.hidden || VIEWS[1]());
wipe.addEventListener("input", layOut);
new ResizeObserver(layOut).observe(viewport);
