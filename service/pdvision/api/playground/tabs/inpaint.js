// Filling what the user paints over, or the holes that the file has.

import { Drawing } from "../view/drawing.js";
import { looksDrawn, strokesFile } from "../view/strokes.js";

const MARKED = [255, 255, 255];
const drawing = new Drawing({
  title: "Paint what to fill",
  tools: { mask: "Paint", erase: "Erase" },
  input: "mask",
  marksHoles: true,
});

export const inpaint = {
  name: "inpaint",
  tasks: { inpaint: "Inpaint" },
  subjects: ["image"],
  sample: { files: { image: "coffee.jpg" } },
  firstFields: ["method", "mask"],
  wipeAt: 0,
  companion: { input: "mask", namePattern: /mask/i, suits: looksDrawn },
  drawing,
  onPoint: (phase, pixel) => drawing.onPoint(phase, pixel),
  async prepare({ files }, input) {
    const mask = files.mask ?? (await strokesFile("mask", drawing.strokes, input, MARKED));
    if (mask) files.mask = mask;
    else if (!input.has_holes) return "Paint over what should go.";
  },
};
