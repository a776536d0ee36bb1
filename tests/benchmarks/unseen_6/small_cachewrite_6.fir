# sizes: T=40 HQ=28 HK=4 P=3000
# tiny: T=3 HQ=4 HK=2 P=3
# data: slot = torch.randperm(16 * P)[:T]
# touched: k_pages = 0
# touched: v_pages = 0
# touched: k_pages1 = T / (16 * P)
# touched: v_pages1 = T / (16 * P)
# Decode with head-major pages of 16 tokens: add the QKV bias, scale the query, and store each head's key and value at the slot's page and offset.
Inputs:
  qkv: bfloat16[T, HQ + 2 * HK, 128]
  bias: bfloat16[HQ + 2 * HK, 128]
  slot: int64[T]
  k_pages: bfloat16[P * HK * 16, 128]
  v_pages: bfloat16[P * HK * 16, 128]
Outputs:
  q: bfloat16
  k_pages1: bfloat16 inplace(k_pages)
  v_pages1: bfloat16 inplace(v_pages)

%kernel_math {
  heads = qkv + bias;
  q = heads[:, :HQ] * 0.08838835;
  row = ((slot / 16)[:, None] * HK + iota(HK)) * 16 + (slot % 16)[:, None];
  at = expand(reshape(row, [T * HK, 1]), [T * HK, 128]);
  k_pages1 = scatter(k_pages, at, cast(reshape(heads[:, HQ:HQ + HK], [T * HK, 128]), bfloat16), axis=0);
  v_pages1 = scatter(v_pages, at, cast(reshape(heads[:, HQ + HK:], [T * HK, 128]), bfloat16), axis=0);
}
