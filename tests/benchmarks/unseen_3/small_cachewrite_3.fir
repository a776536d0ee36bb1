# sizes: T=48 H=8 S=32768
# tiny: T=3 H=2 S=20
# data: slot = torch.randperm(S)[:T]
# touched: k_cache = 0
# touched: v_cache = 0
# touched: k_scale = 0
# touched: v_scale = 0
# touched: k_cache1 = T / S
# touched: v_cache1 = T / S
# touched: k_scale1 = T / S
# touched: v_scale1 = T / S
# An int8 KV cache in decode: each head's new key and value get a scale of their own, and all four go to the token's slot.
Inputs:
  k: half[T, H, 128]
  v: half[T, H, 128]
  slot: int64[T]
  k_cache: int8[S, H, 128]
  v_cache: int8[S, H, 128]
  k_scale: float[S, H]
  v_scale: float[S, H]
Outputs:
  k_cache1: int8 inplace(k_cache)
  v_cache1: int8 inplace(v_cache)
  k_scale1: float inplace(k_scale)
  v_scale1: float inplace(v_scale)

%kernel_math {
  ks = max(abs(k), axis=2) / 127.0;
  vs = max(abs(v), axis=2) / 127.0;
  rows = expand(slot[:, None, None], [T, H, 128]);
  k_cache1 = scatter(k_cache, rows, cast(nearbyint(k / ks[..., None]), int8), axis=0);
  v_cache1 = scatter(v_cache, rows, cast(nearbyint(v / vs[..., None]), int8), axis=0);
  heads = expand(slot[:, None], [T, H]);
  k_scale1 = scatter(k_scale, heads, ks, axis=0);
  v_scale1 = scatter(v_scale, heads, vs, axis=0);
}
