# sizes: B=180 S=400 H=40 D=64
# tiny: B=3 S=7 H=3 D=16
# data: slot = torch.randperm(S)[:B]
# data: rate = torch.rand(shape)
# touched: states = B / S
# touched: states1 = B / S
# RWKV-7 decode: each request's pooled state decays by channel, forgets along a unit key, takes the new value, and is read by the receptance.
Inputs:
  states: float[S, H, D, D]
  slot: int[B]
  r: half[B, H, D]
  w: half[B, H, D]
  k: half[B, H, D]
  v: half[B, H, D]
  rate: half[B, H, D]
  k_gain: half[H, D]
Outputs:
  out: half
  states1: float inplace(states)

%kernel_math {
  decay = exp(-0.606531 * sigmoid(w));
  raw = k * k_gain;
  unit = raw * rsqrt(sum(raw * raw, axis=2, keepdims=true) + 1e-12);
  before = index_select(states, slot, axis=0);
  held = sum(before * unit[:, :, None, :], axis=3, keepdims=true);
  after = before * decay[:, :, None, :] - held * (unit * rate)[:, :, None, :] + v[:, :, :, None] * k[:, :, None, :];
  out = sum(after * r[:, :, None, :], axis=3);
  states1 = scatter(states, expand(slot[:, None, None, None], [B, H, D, D]), after, axis=0);
}
