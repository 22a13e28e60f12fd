import { post, readNpy } from "./api.js";
import { setFile } from "./fields.js";
import { painted } from "./pictures.js";
import { showAfter } from "./viewer.js";

const RAMPS = {
  disparity: [[24, 16, 90], [30, 100, 220], [30, 200, 190], [140, 225, 60], [255, 190, 30], [215, 35, 35]],
  confidence: [[0, 0, 0], [255, 255, 255]],
};
const byId = (id) => document.getElementById(id);
const form = byId("stereo-form");
const { left, right, swap, min_disparity, max_disparity, method, quality, show } = form.elements;

let maps = null;

function shades(stops) {
  return Array.from({ length: 256 }, (_, level) => {
    const place = (level / 255) * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    return stops[below].map((value, channel) => value + (place - below) * (stops[below + 1][channel] - value));
  });
}

/** Without the few stray values, which would leave the scene one colour. */
function usualRange(values) {
  const step = Math.ceil(values.length / 20000) | 1;
  const sample = values.filter((_, at) => at % step === 0).sort();
  const low = Math.floor(sample[Math.floor(0.005 * sample.length)]);
  return [low, Math.max(Math.ceil(sample[Math.floor(0.995 * sample.length)]), low + 1)];
}

function draw() {
  byId("legend").hidden = !maps;
  if (!maps) return;
  const { shape, values } = maps[show.value];
  const isDisparity = show.value === "disparity";
  const [low, high] = isDisparity ? usualRange(values) : [0, 1];
  const colours = shades(RAMPS[show.value]);
  const level = (value) => Math.min(Math.max(Math.round((255 * (value - low)) / (high - low)), 0), 255);
  showAfter(painted(shape[1], shape[0], (pixel) => colours[level(values[pixel])]));
  byId("ramp").getContext("2d").drawImage(painted(256, 1, (pixel) => colours[pixel]), 0, 0);
  byId("legend-low").textContent = isDisparity ? `Far: ${low} px` : "Unsure: 0";
  byId("legend-high").textContent = isDisparity ? `Near: ${high} px` : "Sure: 1";
}

function onPoint(_, [x, y]) {
  if (!maps) return;
  const at = (name) => maps[name].values[y * maps[name].shape[1] + x];
  const hidden = at("occluded") ? ", hidden in the right view" : "";
  byId("reading").value = `(${x}, ${y}): disparity ${at("disparity").toFixed(2)} px, confidence ${at("confidence").toFixed(2)}${hidden}`;
}

show.addEventListener("input", draw);
swap.addEventListener("click", () => {
  const [one, other] = [left.files[0], right.files[0]];
  setFile(left, other);
  setFile(right, one);
  form.dispatchEvent(new Event("input"));
});

export const stereo = {
  form,
  samples: ["left.jpg", "right.jpg"],
  wipeAt: 0,
  onPoint,
  local: ["show"],
  present(answer) {
    [maps, byId("reading").value] = [answer?.maps, ""];
    draw();
  },
  async run(files, before, job) {
    if (!files.right) return { hint: "Now choose the right view." };
    const range = [min_disparity, max_disparity].filter((input) => input.value).map((input) => [input.name, input.valueAsNumber]);
    const options = { ...Object.fromEntries(range), method: method.value, quality: quality.value, format: "npy" };
    const call = { task: "stereo", files, options };
    const answer = await post(call, job, ["disparity", "confidence", "occluded"]);
    const [disparity, confidence, occluded] = await Promise.all(answer.files.map(readNpy));
    return { call, output: "disparity", file: answer.files[0], report: answer.report, maps: { disparity, confidence, occluded } };
  },
};
