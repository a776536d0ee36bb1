# sizes: B=5 V=51866 first_stamp=50365
# tiny: B=3 V=2500 first_stamp=2300
# data: logits = 3 * torch.randn(shape)
# data: suppressed = torch.rand(shape) < 0.002
# Whisper's greedy step: suppress tokens, force a timestamp if timestamps together outweigh the best text token, and add up the log probability.
Inputs:
  logits: float[B, V]
  suppressed: bool[V]
  first_stamp: int
  score: float[B]
Outputs:
  token: int64
  score1: float inplace(score)

%kernel_math {
  z = where(suppressed, -inf, logits);
  stamp = iota(V) >= first_stamp;
  p = softmax(z, axis=1);
  force = sum(where(stamp, p, 0.0), axis=1, keepdims=true) > max(where(stamp, 0.0, p), axis=1, keepdims=true);
  allowed = where(force && !stamp, 0.0, p);
  token = argmax(allowed, axis=1);
  score1 = score + log(max(allowed, axis=1) / sum(allowed, axis=1));
}
