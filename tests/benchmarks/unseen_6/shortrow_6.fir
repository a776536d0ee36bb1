# sizes: Q=900000 K=30
# tiny: Q=67 K=30
# data: clicked = torch.rand(shape) < 0.15
# data: shown = torch.randint(K // 2, K + 1, shape)
# data: propensity = (1.0 + torch.arange(K)) ** -0.7
# Learning to rank from clicks: a softmax loss over each page of up to 30 results, weighted by inverse position propensity, with its gradient and the top result.
Inputs:
  score: float[Q, K]
  clicked: bool[Q, K]
  shown: int[Q]
  propensity: float[K]
Outputs:
  loss: float
  grad: float
  top: int

%kernel_math {
  real = iota(K) < shown[:, None];
  masked = where(real, score, -1e9);
  centred = masked - max(masked, axis=1, keepdims=true);
  logp = centred - log(sum(exp(centred), axis=1, keepdims=true));
  label = where(real && clicked, 1.0 / propensity, 0.0);
  loss = -sum(label * logp, axis=1);
  grad = exp(logp) * sum(label, axis=1, keepdims=true) - label;
  top = argmax(masked, axis=1);
}
