# The standard library. A file's own function of the same name wins, but not in here.

def softmax(x, axis=-1) {
  x = cast(x, dtype(x * 1.0));
  e = exp(x - max(x, axis=axis, keepdims=true));
  return e / sum(e, axis=axis, keepdims=true);
}

def log_softmax(x, axis=-1) {
  x = cast(x, dtype(x * 1.0));
  d = x - max(x, axis=axis, keepdims=true);
  return d - log(sum(exp(d), axis=axis, keepdims=true));
}

def logsumexp(x, axis=None, keepdims=false) {
  x = cast(x, dtype(x * 1.0));
  top = max(x, axis=axis, keepdims=true);
  total = sum(exp(x - top), axis=axis, keepdims=keepdims);
  top = reshape(top, shape(total));
  return where(isinf(top), top, top + log(total));
}

def gelu(x, approximate=false) {
  exact = erf(x * 0.7071067811865476);
  near = tanh(0.7978845608028654 * (x + 0.044715 * x * x * x));
  return 0.5 * x * (1.0 + where(approximate, near, exact));
}

def softplus(x) {
  x = cast(x, dtype(x * 1.0));
  return relu(x) + log1p(exp(-abs(x)));
}

# Adding -0.0 changes no value, so the compiler drops it.
def layer_norm(x, w=1.0, b=-0.0, eps=1e-5, axis=-1) {
  d = x - mean(x, axis=axis, keepdims=true);
  return d * rsqrt(mean(d * d, axis=axis, keepdims=true) + eps) * w + b;
}

def rms_norm(x, w=1.0, eps=1e-6, axis=-1) {
  x = cast(x, dtype(x * 1.0));
  return x * rsqrt(mean(x * x, axis=axis, keepdims=true) + eps) * w;
}

def roll(x, shift, axis) {
  n = size(x, axis=axis);
  moved = remainder(shift, maximum(n, 1));
  return cat([narrow(x, n - moved, moved, axis=axis), narrow(x, 0, n - moved, axis=axis)], axis=axis);
}

def stack(parts, axis=0) {
  layers = [];
  for part in parts {
    layers += [unsqueeze(part, axis=axis)];
  }
  return cat(layers, axis=axis);
}

def split(x, parts, axis=0) {
  pieces = [];
  start = 0;
  for length in part_lengths(size(x, axis=axis), parts) {
    pieces += [narrow(x, start, length, axis=axis)];
    start += length;
  }
  return pieces;
}

def tril(x, diagonal=0) {
  kept = iota(size(x, axis=-1))[None] <= iota(size(x, axis=-2), diagonal)[:, None];
  return cast(where(kept, x, false), dtype(x));
}

def triu(x, diagonal=0) {
  kept = iota(size(x, axis=-1))[None] >= iota(size(x, axis=-2), diagonal)[:, None];
  return cast(where(kept, x, false), dtype(x));
}
