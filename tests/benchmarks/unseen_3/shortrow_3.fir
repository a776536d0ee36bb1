# sizes: B=32768 A=18 Z=51
# tiny: B=7 A=6 Z=51
# Rainbow's head: duelling logits, a softmax over 51 atoms for each action, the expected returns and the best of them.
Inputs:
  value: float[B, Z]
  advantage: float[B, A, Z]
Outputs:
  prob: float
  q: float
  best: float

%kernel_math {
  logits = value[:, None, :] + advantage - mean(advantage, axis=1, keepdims=true);
  prob = softmax(logits, axis=2);
  support = -10.0 + 0.4 * cast(iota(Z), float);
  q = sum(prob * support, axis=2);
  best = max(q, axis=1);
}
