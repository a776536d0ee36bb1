# Cox's partial likelihood, and the highest risk so far with the last place that has it.
# sizes: B=512 N=16384
Inputs:
  risk: float[B, N]
  event: bool[B, N]
Outputs:
  loss
  best
  at

%kernel_math {
  loss = mean((logcumsumexp(risk, axis=1) - risk) * event, axis=1);
  best = cummax(risk, axis=1);
  at = cummax(where(risk == best, iota(N), 0), axis=1);
}
