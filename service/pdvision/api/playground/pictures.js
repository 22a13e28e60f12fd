// Files and arrays as something that a canvas draws.

import { post, readNpy } from "./api.js";

const pictures = new WeakMap();

export function rangeOf(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

/** `colourAt(pixel)` gives red, green and blue. */
export function painted(width, height, colourAt) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) image.data.set(colourAt(pixel), 4 * pixel);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Browsers show no TIFF, PFM or .npy, so the service decodes those: smoothing by 0 changes nothing. */
async function decodedByService(file, field, job, range) {
  const call = { task: "rof", files: { image: file }, options: { weight: 0, dtype: "float32", format: "npy" } };
  const answer = await post(call, job).catch((error) => {
    throw Object.assign(error, { field });
  });
  const { shape, values } = await readNpy(answer.file);
  const slices = shape.length === 4 || shape[2] > 4 ? shape.shift() : 1;
  const [height, width, channels = 1] = shape;
  const [low, high] = range ?? rangeOf(values);
  const middle = (slices >> 1) * height * width;
  const level = (pixel, channel) => values[(middle + pixel) * channels + (channels > 2 ? channel : 0)] - low;
  const colourAt = (pixel) => [0, 1, 2].map((channel) => (255 * level(pixel, channel)) / (high - low || 1));
  return Object.assign(painted(width, height, colourAt), { range: [low, high] });
}

/** A volume shows its middle slice. `range` is what black and white stand for, if the browser has no say. */
export async function pictureOf(file, field, job, range) {
  if (!pictures.has(file)) {
    pictures.set(file, await createImageBitmap(file).catch(() => decodedByService(file, field, job, range)));
  }
  return pictures.get(file);
}
