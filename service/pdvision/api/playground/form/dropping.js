// Decides which field each dropped file belongs in, from what the server's readers find in it.

import { Refusal, identify, joinFrames } from "../api.js";
import { listed } from "../helpers.js";

const byName = (one, other) => one.name.localeCompare(other.name, "en", { numeric: true });

/** Gives a picture's `file`, `shape` and `flatness`, or only the `file` of anything else. */
async function identified(file, job) {
  try {
    return { file, ...(await identify(file, job)) };
  } catch (error) {
    if (error.code === "unsupported_file") return { file };
    if (error instanceof Refusal) error.message = `${file.name}: ${error.message}`;
    throw error;
  }
}

/** Of two pictures, the one that serves the other: it says so by its name, or else by its content. */
function withCompanion(pictures, { input, namePattern, suits }) {
  const orders = [pictures, pictures.toReversed()];
  const named = orders.filter(([, other]) => namePattern.test(other.file.name));
  const [image, other] = named.length === 1 ? named[0] : (orders.find((order) => suits(...order)) ?? []);
  return image ? { image: image.file, [input]: other.file } : null;
}

/** Gives the pictures' `files` by input. If they became the frames of a clip, it lists those as `frames`. */
async function placePictures(pictures, form, job) {
  const { companion } = form.tab;
  if (!pictures.length) return { files: {} };
  const pair = pictures.length === 2 && form.has(companion?.input) && withCompanion(pictures, companion);
  if (pair) return { files: pair };

  const frames = pictures.map(({ file }) => file);
  const areAlike = new Set(pictures.map(({ shape }) => String(shape))).size === 1;
  if (frames.length === 1 || !areAlike || form.declaration.inputs[0].kind !== "stack") return { files: { image: frames[0] } };
  return { files: { image: new File([await joinFrames(frames, job)], "frames.tif") }, frames };
}

/** Gives the `files` by input, and `remarks` on what became of them. `aimedAt` is the field that they were dropped on. */
export async function placeFiles(dropped, aimedAt, form, job) {
  const { placeRig, subjects } = form.tab;
  if (dropped.length === 1 && (aimedAt || !placeRig)) return { files: { [aimedAt ?? subjects[0]]: dropped[0] }, remarks: [] };

  const found = [];
  for (const file of dropped.toSorted(byName)) found.push(await identified(file, job));
  const pictures = found.filter(({ shape }) => shape);
  const { files, frames = [] } = placeRig ? { files: placeRig(found, form.files) } : await placePictures(pictures, form, job);

  const remarks = [];
  if (frames.length) remarks.push(`The files from ${frames[0].name} to ${frames.at(-1).name} were joined as one clip.`);
  const used = [...Object.values(files), ...frames];
  const unused = dropped.filter((file) => !used.includes(file)).map((file) => file.name);
  if (unused.length) remarks.push(`Not used: ${listed(unused)}. To use a file, drop it on its field.`);
  return { files, remarks };
}
