"""TGV, inpainting and deblurring. Each states its energy to the primal-dual solver, or has a denoiser stand in."""
