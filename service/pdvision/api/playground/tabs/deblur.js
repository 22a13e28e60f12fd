// Deblurring, with a picture of the kernel that was used.

import { byId, product } from "../helpers.js";
import { planeOf } from "../view/pictures.js";
import { indicesOnShow } from "../view/planes.js";

const PSF_SHARE = 1 / 4; // A point spread function has at most this share of its image's values.
const figure = byId("kernel");

let answer = null;

/** Each channel has its own kernel, so this follows the sliders. Of a kernel with depth, it shows the middle plane. */
async function showKernel() {
  const picture = answer?.pictures.psf;
  figure.hidden = !picture;
  if (!picture) return;
  const indexOnShow = (axis) => indicesOnShow()[answer.input.sliders.findIndex(({ name }) => name === axis)];
  const indices = picture.sliders.map(({ name, length }) => (name === "Z" ? length >> 1 : indexOnShow(name)));
  const { bitmap, width, height } = await planeOf(picture, indices);
  const canvas = Object.assign(figure.querySelector("canvas"), { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  const which = picture.sliders.some(({ name }) => name === "Z") ? "The middle plane of the kernel" : "The kernel";
  figure.querySelector("figcaption").textContent = `${which} that was used, ${width} × ${height} pixels.`;
}

addEventListener("planechange", showKernel);

export const deblur = {
  name: "deblur",
  tasks: { deblur: "Deblur" },
  subjects: ["image"],
  sample: { files: { image: "blurred-cat.png" } },
  firstFields: ["blur", "psf", "weight", "noise"],
  wipeAt: 50,
  sliders: {
    blur: { reach: 0.7, usual: () => 1.5 },
    weight: { reach: 1.5, usual: (span) => 0.001 * span },
  },
  overrides: { psf: ["blur", "numerical_aperture", "wavelength", "refractive_index", "microscope"] },
  companion: {
    input: "psf",
    namePattern: /psf|kernel|bead/i,
    suits: (image, other) => product(other.shape) <= PSF_SHARE * product(image.shape),
  },
  outputs: () => ({ atOnce: ["image", "psf"], pictures: ["image", "psf"] }),
  present(shown) {
    answer = shown;
    return showKernel();
  },
};
