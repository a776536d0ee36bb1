# sizes: B=12 F=21 H=30 W=52
# tiny: B=2 F=3 H=3 W=5
# data: dt = -0.02
# Wan video sampling: unpatchify 2 x 2 patches of 16 channels, classifier-free guidance, and an Euler step on the latents.
Inputs:
  cond: bfloat16[B, F * H * W, 64]
  uncond: bfloat16[B, F * H * W, 64]
  latents: float[B, 16, F, 2 * H, 2 * W]
  dt: double
Outputs:
  stepped: float

%kernel_math {
  guided = reshape(uncond + 5.0 * (cond - uncond), [B, F, H, W, 2, 2, 16]);
  velocity = reshape(permute(guided, [0, 6, 1, 2, 4, 3, 5]), [B, 16, F, 2 * H, 2 * W]);
  stepped = latents + dt * velocity;
}
