// Denoising, and the smoothing tasks.

export const smooth = {
  name: "smooth",
  tasks: {
    denoise: "Denoise",
    rof: "Flatten (ROF)",
    wrof: "Keep edges (weighted ROF)",
    "tv-l1": "Drop details (TV-ℓ1)",
    tgv: "Keep ramps (TGV)",
  },
  subjects: ["image"],
  sample: { files: { image: "noisy-cat.png" } },
  firstFields: ["sigma", "strength", "weight", "norm"],
  wipeAt: 50,
  sliders: {
    sigma: { reach: 0.7, usual: (span) => 0.04 * span },
    // The weight of TV-ℓ1 is a size in pixels, and the others' a contrast.
    weight: { reach: 1.5, usual: (span, task) => (task === "tv-l1" ? 1 : 0.1 * span) },
  },
  companion: { input: "guide", namePattern: /guide/i, suits: () => false },
  prepare({ task, files }) {
    if (task === "wrof" && !files.edge_weights) files.guide ??= files.image;
  },
};
