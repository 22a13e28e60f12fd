// Files and arrays as pictures. A picture has `further` axes' lengths, a `range`, and `slice(indices)` for a canvas.

import { decode, readNpy } from "./api.js";

const remembered = new WeakMap();

/** Without the extremes, which may be marks of missing pixels, and without the few values beyond the percentiles. */
export function usualRange(values, share = 0.005) {
  const step = Math.ceil(values.length / 50000) | 1;
  const all = Float64Array.from({ length: Math.ceil(values.length / step) }, (_, at) => values[at * step]);
  const finite = all.filter(Number.isFinite).sort();
  const inner = finite.filter((value) => value > finite[0] && value < finite.at(-1));
  const sample = inner[0] < inner.at(-1) ? inner : finite;
  return [share, 1 - share].map((part) => sample[Math.floor(part * sample.length)] ?? 0);
}

/** `paint(bytes, at, pixel)` writes red, green, blue and perhaps alpha from `at` on. */
export function painted(width, height, paint) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) paint(image.data, 4 * pixel, pixel);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** What black and white stand for. An ordinary photo keeps its own. */
function windowOf(values) {
  const [low, high] = usualRange(values);
  const white = values instanceof Uint8Array ? 255 : 1;
  return low >= 0 && high <= white && high - low > 0.3 * white ? [0, white] : [low, high];
}

export function pictureOfArray({ shape, values }, { axes = "", range = windowOf(values), hasAlpha = false } = {}) {
  const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((size, side) => size * side, 1));
  const coloured = shape.length > 2 && shape.at(-1) <= 4 && /(^|[CS])$/.test(axes);
  const channels = coloured ? shape.at(-1) : 1;
  const [y, x] = axes ? [..."YX"].map((letter) => axes.indexOf(letter)) : [2, 1].map((back) => shape.length - coloured - back);
  const further = [...shape.keys()].slice(0, shape.length - coloured).filter((axis) => axis !== y && axis !== x);
  const [low, gain] = [range[0], 255 / (range[1] - range[0] || 1)];
  function slice(indices) {
    const first = further.reduce((sum, axis, at) => sum + indices[at] * strides[axis], 0);
    return painted(shape[x], shape[y], (bytes, at, pixel) => {
      const from = first + Math.floor(pixel / shape[x]) * strides[y] + (pixel % shape[x]) * strides[x];
      for (let colour = 0; colour < 3; colour++) bytes[at + colour] = (values[from + (channels > 2 ? colour : 0)] - low) * gain;
      if (hasAlpha && channels % 2 === 0) bytes[at + 3] = 255 * values[from + channels - 1];
    });
  }
  return { further: further.map((axis) => [axes[axis] ?? `Axis ${axis}`, shape[axis]]), range, slice, isArray: true };
}

/** Browsers show JPEG and 8-bit PNG as the service reads them. They cut off 16 bits, and do not all turn the rest upright. */
async function kindOf(file) {
  const head = new TextDecoder("latin1").decode(await file.slice(0, 65536).arrayBuffer());
  const plainPng = head.startsWith("PNG", 1) && head.charCodeAt(24) <= 8 && !head.includes("eXIf");
  return plainPng || head.startsWith("ÿØ") ? "plain" : head.startsWith("NUMPY", 1) ? "array" : "other";
}

/** A result is shown `like` its input: by the same decoder, and with the same black and white. */
export async function pictureOf(file, job, { axes = "", like } = {}) {
  if (remembered.get(file)?.axes === axes) return remembered.get(file).picture;
  const kind = await kindOf(file);
  const bitmap = kind === "plain" && !like?.isArray && (await createImageBitmap(file).catch(() => null));
  const picture = bitmap
    ? { further: [], range: [0, 1], slice: () => bitmap }
    : pictureOfArray(await readNpy(await decode(file, axes, job)), { axes, range: like?.range, hasAlpha: kind !== "array" });
  remembered.set(file, { axes, picture });
  return picture;
}
