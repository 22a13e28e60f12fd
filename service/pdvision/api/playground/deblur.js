import { given, setChosen, setFile, setUnit } from "./fields.js";
import { pictureAnswer, unitOf } from "./images.js";

const form = document.getElementById("deblur-form");
const { blur, psf, forget, weight, noise, regulariser, axes } = form.elements;

forget.hidden = true;
forget.addEventListener("click", () => {
  setFile(psf, null);
  form.dispatchEvent(new Event("input"));
});
form.addEventListener("input", () => (forget.hidden = !psf.files[0]));

export const deblur = {
  form,
  samples: ["blurred-cat.png"],
  wipeAt: 50,
  present: (answer) => setChosen(weight, answer?.report.weight),
  run(files, before, job) {
    setUnit(weight, noise.value === "poisson" ? 10 : unitOf(before));
    const options = given(...(files.psf ? [] : [blur]), weight, noise, regulariser, axes);
    return pictureAnswer({ task: "deblur", files, options }, before, job);
  },
};
