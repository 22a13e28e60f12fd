import { drawingOn } from "./drawing.js";
import { given } from "./fields.js";
import { pictureAnswer } from "./images.js";

const form = document.getElementById("cut-form");
const { box, weight, output, soft } = form.elements;
const drawing = drawingOn(form);

export const cut = {
  ...drawing.asMode,
  samples: ["coffee.jpg"],
  async run(files, before, job) {
    drawing.redraw();
    const [tools, boxed] = [drawing.tools(), box.value.trim()];
    if (!boxed && !(tools.has("background") && tools.size > 1)) {
      return { hint: "Draw on the object and on the background, or drag a box around the object." };
    }
    const options = { ...given(weight, output), ...(soft.checked && { soft: true }) };
    if (boxed) options.box = drawing.boxNumbers().some(Number.isNaN) ? boxed : drawing.boxNumbers();
    if (tools.size) files.scribbles = await drawing.asFile("strokes.png", [2, 3, 1]);
    const answer = await pictureAnswer({ task: "segment", files, options }, before, job);
    return { ...answer, offers: [...answer.offers, ["matte", "png", "the matte, as a 16-bit .png"]] };
  },
};
