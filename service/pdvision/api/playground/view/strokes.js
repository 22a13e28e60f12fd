// Strokes as pixels and as files. A stroke has a `tool`, a `lineWidth`, `points`, and a `plane` or null for all planes.

import { product } from "../helpers.js";

// Each ink is one channel, so that a blend at a stroke's rim tells whose it is.
const INKS = { object: "#f00", mask: "#f00", second: "#0f0", background: "#00f", erase: "#000" };
const LEAST_OPACITY = 100; // of 255, for a pixel at a stroke's rim to count
const NPY_ALIGNMENT = 64; // bytes
const NPY_MAGIC = [0x93, ...new TextEncoder().encode("NUMPY"), 1, 0];

export function paint(pen, strokes) {
  pen.save();
  for (const { tool, lineWidth, points } of strokes) {
    const globalCompositeOperation = tool === "erase" ? "destination-out" : "source-over";
    Object.assign(pen, { lineWidth, strokeStyle: INKS[tool], lineCap: "round", lineJoin: "round", globalCompositeOperation });
    pen.beginPath();
    pen.moveTo(points[0][0] + 0.49, points[0][1] + 0.5); // A line of no length leaves no dot.
    for (const [x, y] of points) pen.lineTo(x + 0.5, y + 0.5);
    pen.stroke();
  }
  pen.restore();
}

/** `plane` is the indices of the sliders that choose a plane. */
export function strokesOn(strokes, plane) {
  return strokes.filter((stroke) => !stroke.plane || String(stroke.plane) === String(plane));
}

/** The sliders that choose a plane. The samples of one pixel are painted together. */
export const planeSliders = (picture) => picture.sliders.filter((slider) => !slider.splits_pixel);

/** Gives a byte a pixel, in which the red, green and blue inks have these `values`, and the rest is 0. */
function rasterised(strokes, { width, height }, values) {
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  paint(pen, strokes);
  const { data } = pen.getImageData(0, 0, width, height);
  const pixels = new Uint8Array(width * height);
  for (let pixel = 0; pixel < pixels.length; pixel++) {
    if (data[4 * pixel + 3] <= LEAST_OPACITY) continue;
    const colour = data.subarray(4 * pixel, 4 * pixel + 3);
    pixels[pixel] = values[colour.indexOf(Math.max(...colour))];
  }
  return pixels;
}

async function asPng(pixels, { width, height }) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < pixels.length; pixel++) {
    for (let colour = 0; colour < 3; colour++) image.data[4 * pixel + colour] = pixels[pixel];
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.convertToBlob();
}

function asNpy(bytes, shape) {
  const text = `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape.join(", ")})}`;
  const start = NPY_MAGIC.length + 2;
  const length = Math.ceil((start + text.length + 1) / NPY_ALIGNMENT) * NPY_ALIGNMENT - start;
  return new Blob([new Uint8Array([...NPY_MAGIC, length % 256, length >> 8]), `${text.padEnd(length - 1)}\n`, bytes]);
}

function allPlanes(sliders) {
  const extended = (planes, { length }) => planes.flatMap((plane) => Array.from({ length }, (_, index) => [...plane, index]));
  return sliders.reduce(extended, [[]]);
}

/** Gives each plane's strokes in an array of the picture's own shape. */
function rasterisedStack(strokes, picture, values) {
  const { shape, axes, width } = picture;
  const sliders = planeSliders(picture);
  const strides = shape.map((_, axis) => product(shape.slice(axis + 1)));
  const rowStride = strides[axes.indexOf("Y")];
  const columnStride = strides[axes.indexOf("X")];
  const stack = new Uint8Array(product(shape));
  const common = rasterised(strokesOn(strokes, null), picture, values);
  for (const plane of allPlanes(sliders)) {
    const own = strokesOn(strokes, plane);
    if (!own.length) continue;
    const pixels = own.some((stroke) => stroke.plane) ? rasterised(own, picture, values) : common;
    const start = plane.reduce((sum, index, at) => sum + index * strides[sliders[at].axis], 0);
    for (let pixel = 0; pixel < pixels.length; pixel++) {
      if (pixels[pixel]) stack[start + Math.floor(pixel / width) * rowStride + (pixel % width) * columnStride] = pixels[pixel];
    }
  }
  return stack;
}

/** Gives a PNG that serves all planes, or a .npy file of the picture's shape, or null if no pixel is marked. */
export async function strokesFile(stem, strokes, picture, values) {
  if (!strokes.length) return null;
  const { axes, shape } = picture;
  const isOnePlane = !strokes.some((stroke) => stroke.plane) && axes.indexOf("Y") < axes.indexOf("X");
  const bytes = isOnePlane ? rasterised(strokes, picture, values) : rasterisedStack(strokes, picture, values);
  if (!bytes.some(Boolean)) return null;
  return isOnePlane ? new File([await asPng(bytes, picture)], `${stem}.png`) : new File([asNpy(bytes, shape)], `${stem}.npy`);
}

/** Whether the `other` of two dropped pictures is a mask or strokes for the `image`: most of it has one value. */
export const looksDrawn = (image, other) => other.flatness >= 0.5 && other.flatness > image.flatness;
