// Disparity and depth, with a legend and the values under the pointer.

import { byId, filtered, rounded } from "../helpers.js";
import { planeNumber } from "../view/pictures.js";
import { indicesOnShow } from "../view/planes.js";

const MOST_PIXELS_FOR_POINTS = 4_000_000; // A larger cloud is computed only if it is asked for.
const LEFT_NAME = /left|(?<![a-z])(l|im0|cam0)(?![a-z\d])/i;
const RIGHT_NAME = /right|(?<![a-z])(r|im1|cam1)(?![a-z\d])/i;
const NO_CALIBRATION = /^\.|readme|licen[cs]e|\.(csv|md|xmp)$/i; // what else lies in a data set's folder
const LEGEND_ENDS = {
  disparity: ({ low, high }) => [`Far: ${Math.floor(low)} px`, `Near: ${Math.ceil(high)} px`],
  depth: ({ low, high }, unit) => [`Near: ${rounded(low, 3)} ${unit}`, `Far: ${rounded(high, 3)} ${unit} or more`],
  confidence: () => ["Unsure: 0", "Sure: 1"],
  occluded: () => ["Seen by both", "Hidden on the right"],
};

let answer = null;

/** Without a calibration, the page asks for the baseline in metres. */
function depthUnit() {
  return answer.call.files.calibration ? (answer.report.depth_unit ?? "calibration units") : "m";
}

function showLegend(output) {
  const legend = answer?.pictures[output]?.legend;
  byId("legend").hidden = !legend || legend.low === legend.high;
  if (!legend) return;
  [byId("legend-low").textContent, byId("legend-high").textContent] = LEGEND_ENDS[output](legend, depthUnit());
  byId("ramp").style.background = `linear-gradient(to right, ${legend.colours.map((colour) => `rgb(${colour})`)})`;
}

function readingAt([x, y]) {
  const { pictures } = answer;
  const { width, height } = pictures.disparity;
  if (x < 0 || y < 0 || x >= width || y >= height) return null;
  const at = (planeNumber(pictures.disparity, indicesOnShow()) * height + y) * width + x;
  const [disparity, confidence, depth, isOccluded] = ["disparity", "confidence", "depth", "occluded"].map(
    (name) => pictures[name]?.values[at],
  );
  const parts = [Number.isFinite(disparity) ? `disparity ${disparity.toFixed(2)} px` : "no disparity"];
  parts.push(`confidence ${confidence.toFixed(2)}`);
  if (pictures.depth) parts.push(Number.isFinite(depth) ? `depth ${rounded(depth, 3)} ${depthUnit()}` : "no depth");
  if (isOccluded) parts.push("hidden on the right");
  return `(${x}, ${y}): ${parts.join(", ")}`;
}

/** Gives [left, right]. Names that spell a side decide, and otherwise the order of the names. */
function bySide(files) {
  const spelling = (own, other) => files.find(({ name }) => own.test(name) && !other.test(name));
  const right = spelling(RIGHT_NAME, LEFT_NAME);
  const left = spelling(LEFT_NAME, RIGHT_NAME) ?? files.find((file) => file !== right);
  return [left, right ?? files.find((file) => file !== left)];
}

/** Pictures are the views, and other files the calibrations. `chosen` are the files that the form has. */
function placeRig(found, chosen) {
  const views = found.filter(({ shape }) => shape).map(({ file }) => file);
  const others = found.filter(({ shape }) => !shape).map(({ file }) => file);
  const [calibration, second_calibration] = bySide(others.filter(({ name }) => !NO_CALIBRATION.test(name)));
  const [left, right] = bySide(views);
  const completesThePair = views.length === 1 && chosen.left && !chosen.right && !LEFT_NAME.test(views[0].name);
  const placed = completesThePair ? { right: views[0] } : { left, right };
  return filtered({ ...placed, calibration, second_calibration }, (_, file) => file);
}

export const stereo = {
  name: "stereo",
  tasks: { stereo: "Stereo" },
  subjects: ["left", "right"],
  sample: { files: { left: "left.jpg", right: "right.jpg" }, options: { focal_length: "520", baseline: "0.2" } },
  firstFields: ["calibration", "second_calibration", "focal_length", "baseline", "quality", "layout"],
  wipeAt: 0,
  presets: { max_disparity: "auto" },
  overrides: { calibration: ["focal_length", "baseline", "disparity_offset"] },
  placeRig,
  onPoint(_, pixel) {
    const reading = answer && readingAt(pixel);
    if (reading) byId("reading").value = reading;
  },
  prepare({ files, options }) {
    if (!files.right && !options.layout) return "Now choose the right view, or the layout side-by-side.";
  },
  outputs({ files, options }, input) {
    const hasDepth = files.calibration || (options.focal_length && options.baseline);
    const pictures = ["disparity", "confidence", "occluded"];
    if (hasDepth) pictures.splice(1, 0, "depth");
    if (files.calibration) pictures.push("rectified");
    const offered = [...pictures, "preview", ...(hasDepth ? ["points"] : [])];
    const isSmall = !options.batch && input.width * input.height <= MOST_PIXELS_FOR_POINTS;
    return { offered, atOnce: isSmall ? offered : pictures, pictures };
  },
  present(shown, output) {
    answer = shown;
    byId("reading").hidden = !answer;
    byId("reading").value = "Point at the image, or tap it, to read its values.";
    showLegend(output);
  },
};
