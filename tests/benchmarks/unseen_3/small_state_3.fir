# sizes: B=16 C=4096
# tiny: B=3 C=96
# data: den = 0.5 + torch.rand(shape)
# RWKV-4 decode: the stabilised WKV step, with its numerator, denominator and running exponent updated in place.
Inputs:
  r: half[B, C]
  k: half[B, C]
  v: half[B, C]
  num: float[B, C]
  den: float[B, C]
  top: float[B, C]
  first: float[C]
  decay: float[C]
Outputs:
  y: half
  num1: float inplace(num)
  den1: float inplace(den)
  top1: float inplace(top)

%kernel_math {
  now = first + k;
  m = maximum(top, now);
  y = sigmoid(r) * (exp(top - m) * num + exp(now - m) * v) / (exp(top - m) * den + exp(now - m));
  faded = top - exp(decay);
  top1 = maximum(faded, k);
  num1 = exp(faded - top1) * num + exp(k - top1) * v;
  den1 = exp(faded - top1) * den + exp(k - top1);
}
