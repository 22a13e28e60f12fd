// A picture is the server's description of a file, with its planes. The page never decodes a user's file itself.

import { preview } from "../api.js";
import { rounded } from "../helpers.js";

const COLOURS = ["red", "green", "blue"];
const latestOfFile = new WeakMap();

/** The input as a task with these options reads it. */
export async function pictureOfInput(file, options, job) {
  const key = JSON.stringify(options);
  if (latestOfFile.get(file)?.key !== key) latestOfFile.set(file, { key, picture: await preview(file, options, job) });
  return latestOfFile.get(file).picture;
}

/** `indices` are those of the input's sliders. A result may lack the last, as labels lack the channels. */
export function planeNumber({ sliders }, indices) {
  return sliders.reduce((number, { length }, at) => number * length + Math.min(indices[at] ?? 0, length - 1), 0);
}

/** Gives a plane as { bitmap, width, height }, where the sides are the file's. `width` may cut off its right part. */
export async function planeOf(picture, indices, width = picture.width) {
  const { planes, height, step } = picture;
  const sides = [width, height].map((side) => Math.ceil(side / step));
  return { bitmap: await createImageBitmap(planes[planeNumber(picture, indices)], 0, 0, ...sides), width, height };
}

/** Says which values are black and white, or nothing if the plane is shown as it is. */
export function stretchInWords(picture, indices) {
  const stretch = picture.stretches[planeNumber(picture, indices)];
  const ranges = stretch.map(([black, white]) => {
    const digits = Math.max(Math.ceil(Math.log10(Math.abs(white) / (white - black || Infinity) || 1)), 0) + 3;
    return [black, white].map((value) => (Number.isInteger(value) ? value : rounded(value, digits))).join(" to ");
  });
  return new Set(ranges).size > 1 ? ranges.map((range, at) => `${COLOURS[at]} ${range}`).join(", ") : ranges[0];
}
