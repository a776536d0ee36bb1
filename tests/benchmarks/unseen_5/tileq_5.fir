# sizes: B=2 S=9216 H=24 D=128
# tiny: B=1 S=256 H=2 D=16
# SageAttention's int8 inputs: each head gets a scale for every 128 queries, and for every 64 keys once their given mean is taken off.
Inputs:
  q: half[B, S, H, D]
  k: half[B, S, H, D]
  k_mean: half[B, H, D]
Outputs:
  q8: int8
  q_scale: float
  k8: int8
  k_scale: float

%kernel_math {
  qb = reshape(q, [B, S / 128, 128, H, D]);
  qs = max(abs(qb), axis=[2, 4]) / 127.0 + 1e-9;
  q8 = reshape(nearbyint(qb / qs[:, :, None, :, None]), [B, S, H, D]);
  q_scale = permute(qs, [0, 2, 1]);
  kb = reshape(k - k_mean[:, None], [B, S / 64, 64, H, D]);
  ks = max(abs(kb), axis=[2, 4]) / 127.0 + 1e-9;
  k8 = reshape(nearbyint(kb / ks[:, :, None, :, None]), [B, S, H, D]);
  k_scale = permute(ks, [0, 2, 1]);
}
