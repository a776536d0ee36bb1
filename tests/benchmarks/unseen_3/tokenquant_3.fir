# sizes: M=10000 F=6912
# tiny: M=9 F=216
# BitNet b1.58's MLP: squared ReLU of the gate times the up projection, a sub-layer RMS norm, then absmax int8 per token.
Inputs:
  gate: bfloat16[M, F]
  up: bfloat16[M, F]
  w: bfloat16[F]
Outputs:
  q: int8
  scale: float

%kernel_math {
  g = relu(gate);
  a = g * g * up;
  n = a * rsqrt(mean(a * a, axis=1, keepdims=true) + 1e-5) * w;
  scale = 127.0 / maximum(max(abs(n), axis=1, keepdims=true), 1e-5);
  q = clamp(nearbyint(n * scale), -128.0, 127.0);
}
