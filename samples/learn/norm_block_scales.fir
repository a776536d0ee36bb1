# RMS norm, quantised to 8 bits with a scale for each 128 elements. With G bound, the norm and
# the scales are one kernel.
Inputs:
  x: bfloat16[M, 128 * G]
  w: bfloat16[128 * G]
Outputs:
  q: float8_e4m3
  scales: float

%kernel_math {
  normed = x * rsqrt(mean(x * x, axis=1, keepdims=true) + 1e-5) * w;
  groups = reshape(normed, [M, G, 128]);
  scales = maximum(max(abs(groups), axis=2), 1e-10) / 448.0;
  q = reshape(groups / scales[:, :, None], [M, 128 * G]);
}
