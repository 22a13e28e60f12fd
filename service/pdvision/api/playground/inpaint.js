import { drawingOn } from "./drawing.js";
import { given } from "./fields.js";
import { pictureAnswer } from "./images.js";

const form = document.getElementById("inpaint-form");
const { regulariser, axes } = form.elements;
const drawing = drawingOn(form);
const HINT = { hint: "Paint over what should go." };

export const inpaint = {
  ...drawing.asMode,
  samples: ["coffee.jpg"],
  present: (answer) => drawing.redraw(!answer),
  async run(files, before, job) {
    drawing.redraw();
    if (drawing.tools().has("mask")) files.mask = await drawing.asFile("mask.png", [255, 255, 255]);
    else if (!before.isArray) return HINT;
    // With no mask, a raster's own missing pixels are filled, if it has any.
    return pictureAnswer({ task: "inpaint", files, options: given(regulariser, axes) }, before, job).catch((error) => {
      if (files.mask || error.field !== "mask") throw error;
      return HINT;
    });
  },
};
