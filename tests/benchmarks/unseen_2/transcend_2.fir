# sizes: B=8 T=2048 D=2560
# tiny: B=2 T=9 D=40
# Griffin's RG-LRU gates: two sigmoids, a decay from a softplus parameter, and the input scaled by sqrt(1 - a^2).
Inputs:
  x: bfloat16[B, T, D]
  gate_x: bfloat16[B, T, D]
  gate_a: bfloat16[B, T, D]
  a_param: float[D]
Outputs:
  a: bfloat16
  fed: bfloat16

%kernel_math {
  log_a = -8.0 * sigmoid(gate_a) * log1p(exp(a_param));
  a = exp(log_a);
  fed = x * sigmoid(gate_x) * sqrt(-expm1(2.0 * log_a));
}
