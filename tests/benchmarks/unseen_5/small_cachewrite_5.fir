# sizes: B=12 G=4 H=8 M=128 P=2048
# tiny: B=2 G=4 H=2 M=3 P=8
# data: pages = torch.randperm(P)[:B * M]
# data: length = torch.randint(1, 16 * M - G, shape)
# touched: pages = 2 / M
# touched: k_cache = 0
# touched: v_cache = 0
# touched: k_cache1 = B * G / (16 * P)
# touched: v_cache1 = B * G / (16 * P)
# Verifying four draft tokens a request: each finds its row through the page table, and its RMS-normed key and its value are stored there.
Inputs:
  k: bfloat16[B, G, H, 128]
  v: bfloat16[B, G, H, 128]
  w: bfloat16[128]
  length: int[B]
  pages: int[B, M]
  k_cache: bfloat16[16 * P, H, 128]
  v_cache: bfloat16[16 * P, H, 128]
Outputs:
  k_cache1: bfloat16 inplace(k_cache)
  v_cache1: bfloat16 inplace(v_cache)

%kernel_math {
  at = length[:, None] + iota(G);
  row = gather(pages, at / 16, axis=1) * 16 + at % 16;
  index = expand(reshape(row, [B * G, 1, 1]), [B * G, H, 128]);
  key = cast(rms_norm(k, w, 1e-6), bfloat16);
  k_cache1 = scatter(k_cache, index, reshape(key, [B * G, H, 128]), axis=0);
  v_cache1 = scatter(v_cache, index, reshape(v, [B * G, H, 128]), axis=0);
}
