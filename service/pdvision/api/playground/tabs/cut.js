// Cutting objects out, from strokes and a box.

import { Drawing } from "../view/drawing.js";
import { looksDrawn, strokesFile } from "../view/strokes.js";

const CLASSES = [2, 3, 1]; // of the inks of Object, Object 2 and Background
const drawing = new Drawing({
  title: "Draw",
  tools: { object: "Object", second: "Object 2", background: "Background", box: "Box" },
  input: "scribbles",
});

export const cut = {
  name: "cut",
  tasks: { segment: "Cut out" },
  subjects: ["image"],
  sample: { files: { image: "coffee.jpg" } },
  firstFields: ["box", "weight", "soft"],
  wipeAt: 0,
  sliders: { weight: { reach: 1 } },
  companion: { input: "scribbles", namePattern: /scribble|stroke|trimap/i, suits: looksDrawn },
  drawing,
  onPoint: (phase, pixel) => drawing.onPoint(phase, pixel),
  async prepare({ files, options }, input) {
    if (files.scribbles) return;
    const tools = new Set(drawing.strokes.map((stroke) => stroke.tool));
    if (!options.box && !(tools.has("background") && tools.size > 1)) {
      return "Draw on the object and on the background, or drag a box around it.";
    }
    const strokes = await strokesFile("strokes", drawing.strokes, input, CLASSES);
    if (strokes) files.scribbles = strokes;
  },
  outputs: () => ({ offered: ["cutout", "overlay", "labels", "matte"] }),
};
