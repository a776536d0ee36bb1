# sizes: B=4 C=16 F=33 H=90 W=160
# tiny: B=2 C=4 F=3 H=10 W=16
# data: guidance = 6.0
# Video diffusion: classifier-free guidance, rescaled so that each sample has the deviation of its conditional prediction.
Inputs:
  cond: bfloat16[B, C, F, H, W]
  uncond: bfloat16[B, C, F, H, W]
  guidance: double
Outputs:
  y: float

%kernel_math {
  guided = uncond + guidance * (cond - uncond);
  want = sqrt(var(cond, axis=[1, 2, 3, 4], keepdims=true, correction=1));
  have = sqrt(var(guided, axis=[1, 2, 3, 4], keepdims=true, correction=1));
  y = 0.7 * guided * want / have + 0.3 * guided;
}
