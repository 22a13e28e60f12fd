import { post } from "./api.js";
import { setValue, valueOf } from "./fields.js";
import { pictureOf } from "./pictures.js";

const WEIGHTS = { rof: 0.1, wrof: 0.3, "tv-l1": 0.6 };
const form = document.getElementById("smooth-form");
const { task, weight, method, norm, estimate, sigma } = form.elements;

function offerOptions() {
  for (const field of form.querySelectorAll("[data-tasks]")) field.hidden = !field.dataset.tasks.split(" ").includes(task.value);
  sigma.disabled = estimate.checked;
}

task.addEventListener("input", () => setValue(weight, WEIGHTS[task.value] ?? WEIGHTS.rof));
form.addEventListener("input", offerOptions);
offerOptions();

function options() {
  if (task.value === "denoise") return estimate.checked ? {} : { sigma: valueOf(sigma) };
  return { weight: valueOf(weight), method: method.value, norm: norm.value };
}

export const smooth = {
  form,
  samples: ["noisy-cat.png"],
  wipeAt: 50,
  async run(files, before, job) {
    const call = { task: task.value, files: { ...files, ...(task.value === "wrof" && { guide: files.image }) }, options: options() };
    const { file, report } = await post(call, job);
    const picture = await pictureOf(file, null, job, before.range);
    if (sigma.disabled && report.sigma && !job.signal.aborted) setValue(sigma, report.sigma);
    return { call, output: "image", file, report, picture };
  },
};
