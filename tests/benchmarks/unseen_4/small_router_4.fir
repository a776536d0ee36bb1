# sizes: T=128 E=32
# tiny: T=20 E=8
# Switch Transformer's router: the best expert and its probability, each token's place in its queue, a capacity of 6, and the balance loss.
Inputs:
  logits: float[T, E]
Outputs:
  expert: int
  place: int
  gate: float
  balance: float

%kernel_math {
  p = softmax(logits, axis=1);
  expert = argmax(logits, axis=1);
  chosen = cast(iota(E) == expert[:, None], int);
  place = sum(cumsum(chosen, axis=0) * chosen, axis=1) - 1;
  gate = where(place < 6, max(p, axis=1), 0.0);
  balance = E * sum(mean(cast(chosen, float), axis=0) * mean(p, axis=0));
}
