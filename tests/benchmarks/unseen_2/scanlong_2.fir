# sizes: B=24 N=1048576
# tiny: B=3 N=3500
# data: log_w = torch.randn(shape) - 10
# A bank of particle filters: add the log likelihood, normalise the weights, and give their CDF and effective sample size.
Inputs:
  log_w: float[B, N]
  predicted: float[B, N]
  observed: float[B]
Outputs:
  cdf: float
  ess: float
  evidence: float

%kernel_math {
  miss = predicted - observed[:, None];
  l = log_w - 0.5 * miss * miss;
  top = max(l, axis=1, keepdims=true);
  w = exp(l - top);
  running = cumsum(w, axis=1);
  total = running[:, -1:];
  cdf = running / total;
  ess = total * total / sum(w * w, axis=1, keepdims=true);
  evidence = top + log(total);
}
