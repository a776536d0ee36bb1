# Cross entropy and its gradient in one pass. A negative target marks a row to ignore, and
# `scale` is the loss's own gradient, such as 1 / rows for a mean.
Inputs:
  x: bfloat16[M, V]
  target: int64[M]
  scale: double
Outputs:
  loss
  dx: bfloat16

%kernel_math {
  wanted = target[:, None];
  counts = wanted >= 0;
  top = max(x, axis=1, keepdims=true);
  lse = log(sum(exp(x - top), axis=1, keepdims=true)) + top;
  picked = gather(x, maximum(wanted, 0), axis=1);
  loss = squeeze(where(counts, lse - picked, 0.0), axis=1);
  dx = (exp(x - lse) - cast(iota(V) == wanted, float)) * where(counts, cast(scale, float), 0.0);
}
