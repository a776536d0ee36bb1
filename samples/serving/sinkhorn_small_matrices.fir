# Twenty Sinkhorn iterations, which make each small matrix doubly stochastic.
# sizes: T=32768
Inputs:
  logits: float[T, 4, 4]
Outputs:
  m

%kernel_math {
  m = softmax(logits, axis=-1);
  for step in range(20) {
    m = m / (sum(m, axis=-2, keepdims=true) + 1e-6);
    m = m / (sum(m, axis=-1, keepdims=true) + 1e-6);
  }
}
