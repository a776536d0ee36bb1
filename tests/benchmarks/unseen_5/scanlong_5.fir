# sizes: B=72 N=487000
# tiny: B=3 N=2777
# data: event = torch.rand(shape) < 0.15
# Cox regression for many diseases of a biobank, subjects in order of falling follow-up time: log risk-set sums and the partial likelihood.
Inputs:
  score: float[B, N]
  event: bool[B, N]
Outputs:
  log_risk: float
  loss: float

%kernel_math {
  top = max(score, axis=1, keepdims=true);
  log_risk = log(cumsum(exp(score - top), axis=1)) + top;
  cases = sum(cast(event, float), axis=1);
  loss = sum(where(event, log_risk - score, 0.0), axis=1) / maximum(cases, 1.0);
}
