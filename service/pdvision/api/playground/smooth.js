import { given, setChosen, setUnit, setValue } from "./fields.js";
import { pictureAnswer, unitOf } from "./images.js";

const WEIGHTS = { denoise: 0.1, rof: 0.1, wrof: 0.3, "tv-l1": 0.6, tgv: 0.1 };
const form = document.getElementById("smooth-form");
const { task, weight, method, norm, sigma, axes } = form.elements;

let [unit, offered] = [1, null];

function suitWeight() {
  const own = task.value === "tv-l1" ? 1 : unit; // Its weight is a size, and no contrast.
  setUnit(weight, own);
  setValue(weight, WEIGHTS[task.value] * own);
}

function offerOptions() {
  for (const field of form.querySelectorAll("[data-tasks]")) field.hidden = !field.dataset.tasks.split(" ").includes(task.value);
  if (offered !== task.value) suitWeight();
  offered = task.value;
  history.replaceState(null, "", `#smooth/${task.value}`);
}

task.addEventListener("input", offerOptions);

export const smooth = {
  form,
  samples: ["noisy-cat.png"],
  wipeAt: 50,
  onOpen(asked) {
    if (Object.hasOwn(WEIGHTS, asked)) task.value = asked;
    offerOptions();
  },
  present: (answer) => setChosen(sigma, answer?.report.sigma),
  run(files, before, job) {
    // A weight that was chosen for one frame still suits the next.
    if (Math.abs(Math.log2(unit / unitOf(before))) > 1) {
      setUnit(sigma, (unit = unitOf(before)));
      suitWeight();
    }
    const options = given(weight, method, norm, sigma, axes);
    if (task.value === "wrof") [files.guide, options.contrast] = [files.image, Number((0.1 * unit).toPrecision(2))];
    return pictureAnswer({ task: task.value, files, options }, before, job);
  },
};
