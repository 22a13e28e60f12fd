// A tab says only what the server's declarations cannot. Its fields come from those.
//
//   name, tasks    Its address, and the title of each task that it offers.
//   subjects       The inputs that are worked on. Replacing one clears the form.
//   sample         The sample's `files` by input, and its `options`.
//   firstFields    The fields that stand above "More settings".
//   wipeAt         Where the wipe starts, in per cent.
//
// These may be left out:
//
//   presets        Options that start with a value.
//   sliders        By option: the slider's `reach` in powers of ten, and its `usual(span, task)` value.
//   overrides      By input: the options that its file makes needless.
//   companion      How to tell a second `input` from the image, when both are dropped.
//   placeRig       The same for two views and their calibration.
//   drawing        Its drawing tools. `onPoint` follows the pen.
//   prepare        Completes a call. If it gives a hint, that is shown and nothing runs.
//   outputs        Of a call: those `offered`, those computed `atOnce`, and those that `present` needs as `pictures`.
//   present        Shows what is particular to its answer, or hides it.

import { cut } from "./cut.js";
import { deblur } from "./deblur.js";
import { inpaint } from "./inpaint.js";
import { smooth } from "./smooth.js";
import { stereo } from "./stereo.js";

export const TABS = [smooth, deblur, inpaint, cut, stereo];
