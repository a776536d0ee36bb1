# Rotary embedding of each token's queries and keys; its keys and values go to its slot in a
# paged cache. A slot is page * page size + offset, and a negative one marks padding.
Inputs:
  q: bfloat16[T, H, 2 * D]
  k: bfloat16[T, G, 2 * D]
  v: bfloat16[T, G, 2 * D]
  angles: float[P, 2 * D]    # for each position, D cosines and then D sines
  position: int64[T]
  slot: int64[T]
  k_cache: bfloat16[S, G, 2 * D]
  v_cache: bfloat16[S, G, 2 * D]
Outputs:
  q_rotated: bfloat16
  k_stored: bfloat16 inplace(k_cache)
  v_stored: bfloat16 inplace(v_cache)

%kernel_math {
  row = index_select(angles, position, axis=0);
  c = row[:, None, :D];
  s = row[:, None, D:];
  q_rotated = cat([q[..., :D] * c - q[..., D:] * s, q[..., D:] * c + q[..., :D] * s], axis=2);
  k_rotated = cat([k[..., :D] * c - k[..., D:] * s, k[..., D:] * c + k[..., :D] * s], axis=2);
  at = expand(slot[:, None, None], [T, G, 2 * D]);
  k_stored = scatter(k_cache, at, cast(k_rotated, bfloat16), axis=0, mask=at >= 0);
  v_stored = scatter(v_cache, at, v, axis=0, mask=at >= 0);
}
