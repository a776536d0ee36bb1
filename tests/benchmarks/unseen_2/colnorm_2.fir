# sizes: B=64 C=128 H=80 W=80
# tiny: B=3 C=6 H=10 W=10
# data: running_var = 0.5 + torch.rand(shape)
# YOLOv8's Conv block in training, NCHW: batch norm from the first two moments, then SiLU.
Inputs:
  x: half[B, C, H, W]
  weight: float[C]
  bias: float[C]
  running_mean: float[C]
  running_var: float[C]
Outputs:
  y: half
  new_mean: float inplace(running_mean)
  new_var: float inplace(running_var)

%kernel_math {
  m1 = mean(x, axis=[0, 2, 3], keepdims=true);
  m2 = mean(x * x, axis=[0, 2, 3], keepdims=true);
  v = relu(m2 - m1 * m1);
  y = silu((x - m1) * rsqrt(v + 1e-3) * reshape(weight, [1, C, 1, 1]) + reshape(bias, [1, C, 1, 1]));
  new_mean = lerp(running_mean, reshape(m1, [C]), 0.03);
  new_var = lerp(running_var, reshape(v, [C]), 0.03);
}
