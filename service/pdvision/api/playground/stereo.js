import { post, readNpy } from "./api.js";
import { given, setFile } from "./fields.js";
import { warn } from "./notices.js";
import { painted, pictureOfArray, usualRange } from "./pictures.js";
import { setAfter } from "./slices.js";

const FAR_TO_NEAR = [[24, 16, 90], [30, 100, 220], [30, 200, 190], [140, 225, 60], [255, 190, 30], [215, 35, 35]];
const brief = (value) => Number(value.toPrecision(3));
const MAPS = {
  disparity: { stops: FAR_TO_NEAR, ends: (low, high) => [`Far: ${Math.floor(low)} px`, `Near: ${Math.ceil(high)} px`] },
  depth: { stops: FAR_TO_NEAR.toReversed(), ends: (low, high) => [`Near: ${brief(low)}`, `Far: ${brief(high)}`] },
  confidence: { stops: [[0, 0, 0], [255, 255, 255]], range: [0, 1], ends: () => ["Unsure: 0", "Sure: 1"] },
};
const OFFERS = [
  ...["npy", "tiff", "pfm"].map((format) => ["disparity", format, `the disparity, as .${format}`]),
  ["disparity", "png", "the disparity × 256, as a 16-bit .png"],
  ["confidence", "tiff", "the confidence, as .tiff"],
];
const DEPTH_OFFERS = [
  ["points", "ply", "the point cloud, as .ply"],
  ["depth", "png", "the depth × 1000, as a 16-bit .png"],
  ["depth", "tiff", "the depth, as .tiff"],
];
const byId = (id) => document.getElementById(id);
const form = byId("stereo-form");
const { left, right, swap, calibration, forget, focal_length, baseline } = form.elements;
const { min_disparity, max_disparity, min_confidence, quality, show } = form.elements;

let [maps, sampleRig, noDepth] = [null, false, null];

function shades(stops) {
  return Array.from({ length: 256 }, (_, level) => {
    const place = (level / 255) * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    return stops[below].map((value, channel) => value + (place - below) * (stops[below + 1][channel] - value));
  });
}

function draw() {
  byId("legend").hidden = !maps;
  if (!maps) return;
  noDepth?.remove();
  if (!maps[show.value]) noDepth = warn("Depth needs a calibration, or a focal length and a baseline.");
  const name = maps[show.value] ? show.value : "disparity";
  const { shape, values } = maps[name];
  const [[low, high], colours] = [MAPS[name].range ?? usualRange(values), shades(MAPS[name].stops)];
  const level = (value) => Math.min(Math.max(Math.round((255 * (value - low)) / (high - low || 1)), 0), 255);
  const picture = painted(shape[1], shape[0], (bytes, at, pixel) => bytes.set(colours[level(values[pixel])] ?? [0, 0, 0], at));
  setAfter({ slice: () => picture });
  byId("ramp").getContext("2d").drawImage(painted(256, 1, (bytes, at, pixel) => bytes.set(colours[pixel], at)), 0, 0);
  [byId("legend-low").textContent, byId("legend-high").textContent] = MAPS[name].ends(low, high);
}

function onPoint(_, [x, y]) {
  if (!maps) return;
  const at = (name) => maps[name].values[y * maps[name].shape[1] + x];
  const parts = [`disparity ${at("disparity").toFixed(2)} px`, `confidence ${at("confidence").toFixed(2)}`];
  if (maps.depth) parts.push(Number.isNaN(at("depth")) ? "no depth" : `depth ${brief(at("depth"))}`);
  if (at("occluded")) parts.push("hidden in the right view");
  byId("reading").value = `(${x}, ${y}): ${parts.join(", ")}`;
}

show.addEventListener("input", draw);
for (const input of [focal_length, baseline]) input.addEventListener("input", () => (sampleRig = false));
forget.hidden = true;
forget.addEventListener("click", () => {
  setFile(calibration, null);
  form.dispatchEvent(new Event("input"));
});
swap.addEventListener("click", () => {
  const [one, other] = [left.files[0], right.files[0]];
  setFile(left, other);
  setFile(right, one);
  maps = null;
  form.dispatchEvent(new Event("input"));
});

export const stereo = {
  form,
  samples: ["left.jpg", "right.jpg"],
  onSample() {
    setFile(calibration, null);
    [focal_length.value, baseline.value, sampleRig] = [520, 0.2, true];
  },
  onNewFile() {
    if (sampleRig) focal_length.value = baseline.value = "";
    [maps, sampleRig] = [null, false];
  },
  wipeAt: 0,
  onPoint,
  local: ["show"],
  present(answer) {
    [maps, byId("reading").value] = [answer?.maps, ""];
    draw();
  },
  async run(files, before, job) {
    focal_length.disabled = baseline.disabled = !(forget.hidden = !files.calibration);
    if (!files.right) return { hint: "Now choose the right view." };
    const rig = given(focal_length, baseline);
    const hasDepth = files.calibration || Object.keys(rig).length === 2;
    const range = { max_disparity: "auto", ...given(min_disparity, max_disparity) };
    const options = { ...range, ...(hasDepth && { ...rig, ...given(min_confidence) }), ...given(quality), format: "npy" };
    const call = { task: "stereo", files, options };
    const names = ["disparity", "confidence", "occluded", ...(hasDepth ? ["depth"] : []), ...(files.calibration ? ["rectified"] : [])];
    const answer = await post(call, job, names);
    const arrays = await Promise.all(answer.files.map(readNpy));
    return {
      call,
      file: answer.files[0],
      report: answer.report,
      offers: [...OFFERS, ...(hasDepth ? DEPTH_OFFERS : [])],
      maps: Object.fromEntries(names.map((name, index) => [name, arrays[index]])),
      before: files.calibration && pictureOfArray(arrays.at(-1)),
    };
  },
};
