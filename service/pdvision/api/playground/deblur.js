import { given, setChosen, setFile, setUnit } from "./fields.js";
import { pictureAnswer, unitOf } from "./images.js";

const form = document.getElementById("deblur-form");
const { blur, psf, forget, weight, noise, regulariser, axes } = form.elements;

forget.hidden = true;
forget.addEventListener("click", () => {
  setFile(psf, null);
  form.dispatchEvent(new Event("input"));
});

export const deblur = {
  form,
  samples: ["blurred-cat.png"],
  wipeAt: 50,
  present: (answer) => setChosen(weight, answer?.report.weight),
  onSample: () => setFile(psf, null),
  run(files, before, job) {
    forget.hidden = !files.psf;
    setUnit(weight, noise.value === "poisson" ? 10 : unitOf(before));
    const options = given(...(files.psf ? [] : [blur]), weight, noise, regulariser, axes);
    return pictureAnswer({ task: "deblur", files, options }, before, job);
  },
};
