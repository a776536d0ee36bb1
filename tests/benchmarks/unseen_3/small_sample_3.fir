# sizes: K=4 V=128256
# tiny: K=3 V=2500
# data: target = 2 * torch.randn(shape)
# data: draft = (2 * torch.randn(shape)).softmax(1)
# data: token = torch.randint(0, V, shape)
# data: u = torch.rand(shape)
# data: noise = torch.empty(shape).exponential_() + 1e-10
# Speculative decoding: accept each drafted token with probability p / q, or else draw one from the positive part of p - q.
Inputs:
  target: bfloat16[K, V]
  draft: float[K, V]
  token: int64[K, 1]
  u: float[K, 1]
  noise: float[K, V]
Outputs:
  ratio: float
  chosen: int64

%kernel_math {
  p = softmax(target / 0.8, axis=1);
  ratio = gather(p, token, axis=1) / gather(draft, token, axis=1);
  recovered = argmax(relu(p - draft) / noise, axis=1, keepdims=true);
  chosen = where(u < ratio, token, recovered);
}
