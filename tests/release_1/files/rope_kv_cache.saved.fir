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
%schedule {
  reset
  variant
  assume T >= 1
  assume H >= 1
  assume D >= 1
  assume G >= 1
  assume P >= 1
  assume S >= 1
  recompute
  merge q_rotated,0
  align q_rotated,0,8
  split q_rotated,1,8
  merge q_rotated,0
  split q_rotated,0,128
  split q_rotated,0,3
  reorder q_rotated,0,2,1,3
  parallelize q_rotated,0,BIDx
  parallelize q_rotated,1,TIDx
  parallelize q_rotated,2,Unroll
  parallelize q_rotated,3,Vectorize
  segment q_rotated
  merge k_stored,0
  align k_stored,0,8
  split k_stored,1,8
  merge k_stored,0
  split k_stored,0,128
  split k_stored,0,3
  reorder k_stored,0,2,1,3
  parallelize k_stored,0,BIDx
  parallelize k_stored,1,TIDx
  parallelize k_stored,2,Unroll
  parallelize k_stored,3,Vectorize
  segment k_stored
  merge v_stored,1
  align v_stored,0,8
  split v_stored,1,8
  merge v_stored,0
  split v_stored,0,128
  split v_stored,0,2
  reorder v_stored,0,2,1,3
  parallelize v_stored,0,BIDx
  parallelize v_stored,1,TIDx
  parallelize v_stored,2,Unroll
  parallelize v_stored,3,Vectorize
  segment v_stored
  variant
  recompute
  merge q_rotated,0
  merge q_rotated,0
  split q_rotated,0,D * 2
  split q_rotated,0,H
  split q_rotated,1,4
  reorder q_rotated,0,1,3,2
  merge q_rotated,0
  merge q_rotated,0
  split q_rotated,0,128
  parallelize q_rotated,0,BIDx
  parallelize q_rotated,1,TIDx
  parallelize q_rotated,2,Unroll
  segment q_rotated
  merge k_stored,0
  merge k_stored,0
  split k_stored,0,D * 2
  split k_stored,0,G
  split k_stored,1,4
  reorder k_stored,0,1,3,2
  merge k_stored,0
  merge k_stored,0
  split k_stored,0,128
  parallelize k_stored,0,BIDx
  parallelize k_stored,1,TIDx
  parallelize k_stored,2,Unroll
  segment k_stored
  merge v_stored,1
  merge v_stored,0
  split v_stored,0,128
  split v_stored,0,4
  reorder v_stored,0,2,1
  parallelize v_stored,0,BIDx
  parallelize v_stored,1,TIDx
  parallelize v_stored,2,Unroll
  segment v_stored
}
