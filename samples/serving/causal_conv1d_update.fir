# One decode step of a causal convolution of width 4, whose last three inputs are kept in a pool.
# sizes: B=128 P=2048 D=8192
Inputs:
  x: bfloat16[B, D]
  states: bfloat16[P, D, 3]
  slots: int64[B]
  w: bfloat16[D, 4]
  bias: bfloat16[D]
Outputs:
  y: bfloat16
  new inplace(states)

%kernel_math {
  window = cat([states[slots], x[..., None]], axis=-1);
  new = states;
  new[slots] = window[..., 1:];
  y = silu(sum(window * w, axis=-1) + bias);
}
