// A report in plain sentences.

import { rounded } from "../helpers.js";

const METHODS = { solver: "The solver", network: "The network", crf: "The learned CRF", patches: "Copying texture" };
const EXACT_WITHIN = 1e-9; // of the energy

function duration(milliseconds) {
  return milliseconds < 1000 ? `${Math.ceil(milliseconds)} ms` : `${rounded(milliseconds / 1000)} s`;
}

function proof({ error_bound, energy, lower_bound }) {
  if (error_bound === 0) return "Proven: the result is exact.";
  if (error_bound !== null) return `Proven: the result is within ${error_bound.toPrecision(2)} (RMS) of the exact answer.`;
  if (lower_bound === null || energy === null) return "This method proves no bound on its error.";
  const gap = Math.max(energy - lower_bound, 0);
  if (gap <= EXACT_WITHIN * Math.abs(energy)) return "Proven: no other answer has a lower energy.";
  return `Proven: its energy, ${energy.toPrecision(6)}, is within ${rounded(gap)} of the least.`;
}

export function reportInWords(report) {
  const method = METHODS[report.method] ?? `The method “${report.method}”`;
  const model = report.model ? ` (model ${report.model})` : "";
  const device = report.device === "cuda" ? "GPU" : "CPU";
  const sentences = [`${method}${model} took ${duration(report.elapsed_ms)} on the ${device}.`];
  if (report.blur) sentences.push(`It undid a blur of σ = ${rounded(report.blur)} pixels.`);
  if (report.sigma) sentences.push(`It removed noise of σ = ${rounded(report.sigma)}.`);
  if (report.disparity_range) sentences.push(`It tried the disparities from ${report.disparity_range.join(" to ")}.`);
  return [...sentences, proof(report)].join(" ");
}
