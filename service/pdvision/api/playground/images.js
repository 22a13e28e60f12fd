// What the modes share whose answer is one picture.

import { offersOf } from "./answer.js";
import { post } from "./api.js";
import { pictureOf } from "./pictures.js";

/** What the usual values span, in the service's units. It is 1 for an ordinary photo. */
export const unitOf = ({ range }) => range[1] - range[0] || 1;

export async function pictureAnswer(call, before, job) {
  const { output = "image", axes = "" } = call.options;
  const { file, report } = await post(call, job);
  const like = ["image", "cutout"].includes(output) ? before : null;
  const picture = await pictureOf(file, job, { axes: axes.toUpperCase(), like });
  return { call, file, report, picture, offers: offersOf(output, file, before) };
}
