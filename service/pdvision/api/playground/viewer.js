// The image: before and after with a wipe, a zoom, and one pointer for mouse, touch and keyboard.

const [viewport, empty, scene, before, after, marks, divider, cursor, wipe, zoom] =
  "viewport empty scene before after marks divider cursor wipe zoom".split(" ").map((id) => document.getElementById(id));
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let listener, shown, place, penIsDown;

function draw(canvas, picture) {
  Object.assign(canvas, { width: picture?.width ?? 0, height: picture?.height ?? 0 });
  if (picture) canvas.getContext("2d").drawImage(picture, 0, 0);
}

/** The wipe crosses what is visible, so that it stays in sight at any zoom. */
function placeWipe() {
  const left = viewport.scrollLeft + (Math.min(viewport.clientWidth, scene.offsetWidth) * wipe.value) / 100;
  after.style.clipPath = `inset(0 0 0 ${left}px)`;
  divider.style.left = `${left}px`;
  divider.hidden = !after.width || wipe.value % 100 === 0;
}

function layOut() {
  if (!shown) return;
  const middle = [
    (viewport.scrollLeft + viewport.clientWidth / 2) / viewport.scrollWidth,
    (viewport.scrollTop + viewport.clientHeight / 2) / viewport.scrollHeight,
  ];
  const scale = zoom.value * Math.min(viewport.offsetWidth / shown.width, viewport.offsetHeight / shown.height);
  scene.style.width = `${Math.floor(scale * shown.width)}px`;
  scene.style.height = `${Math.floor(scale * shown.height)}px`;
  scene.classList.toggle("enlarged", scale > 2.5);
  viewport.scrollLeft = middle[0] * viewport.scrollWidth - viewport.clientWidth / 2;
  viewport.scrollTop = middle[1] * viewport.scrollHeight - viewport.clientHeight / 2;
  placeWipe();
}

export function showBefore(picture) {
  if (picture === shown) return;
  [shown, zoom.value, penIsDown] = [picture, 1, false];
  [scene.hidden, empty.hidden] = [!picture, Boolean(picture)];
  draw(before, picture);
  Object.assign(marks, { width: before.width, height: before.height });
  place = [before.width / 2, before.height / 2];
  showAfter(null);
  layOut();
}

export function showAfter(picture) {
  draw(after, picture);
  placeWipe();
}

/** Unless it is for drawing, dragging moves the wipe. `onPoint` gets "down", "move" or "up", and a pixel. */
export function useFor({ drawing = false, wipeAt, onPoint }) {
  [listener, wipe.value] = [onPoint, wipeAt];
  scene.classList.toggle("drawing", drawing);
  showBefore(null);
}

function point(phase, x, y) {
  place = [Math.min(Math.max(x, 0), shown.width - 1), Math.min(Math.max(y, 0), shown.height - 1)];
  if (phase !== "move") penIsDown = phase === "down";
  cursor.classList.toggle("down", penIsDown);
  cursor.style.left = `${(100 * place[0]) / shown.width}%`;
  cursor.style.top = `${(100 * place[1]) / shown.height}%`;
  listener?.(phase, place.map(Math.floor));
}

for (const [type, phase] of Object.entries({ down: "down", move: "move", up: "up", cancel: "up" })) {
  scene.addEventListener(`pointer${type}`, (event) => {
    if (event.button > 0 || !event.isPrimary) return;
    if (type === "down") scene.setPointerCapture(event.pointerId);
    const box = scene.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    viewport.classList.remove("keyed");
    point(phase, ...(type === "cancel" ? place : [(x * shown.width) / box.width, (y * shown.height) / box.height]));
    if (penIsDown && !scene.classList.contains("drawing")) {
      wipe.value = (100 * (x - viewport.scrollLeft)) / Math.min(viewport.clientWidth, box.width);
      placeWipe();
    }
  });
}

viewport.addEventListener("keydown", (event) => {
  if (!shown || !(event.key in ARROWS || event.key === " ")) return;
  event.preventDefault();
  viewport.classList.add("keyed");
  if (event.key === " ") return point(penIsDown ? "up" : "down", ...place);
  const step = Math.max(Math.max(shown.width, shown.height) / (40 * zoom.value), 1);
  point("move", ...place.map((at, axis) => at + step * ARROWS[event.key][axis]));
  cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
});
viewport.addEventListener("blur", () => penIsDown && point("up", ...place));
viewport.addEventListener("scroll", placeWipe);
wipe.addEventListener("input", placeWipe);
zoom.addEventListener("input", layOut);
addEventListener("resize", layOut);
