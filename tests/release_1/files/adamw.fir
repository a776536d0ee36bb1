# One AdamW step, in place, on float weights and moments with bfloat16 gradients.
# The corrections are 1 - beta1^step and 1 - beta2^step.
Inputs:
  w: float[N]
  g: bfloat16[N]
  m: float[N]
  v: float[N]
  rate: float
  decay: float
  correction1: float
  correction2: float
Outputs:
  w_next: float inplace(w)
  m_next: float inplace(m)
  v_next: float inplace(v)

%kernel_math {
  m_next = 0.9 * m + 0.1 * g;
  v_next = 0.999 * v + 0.001 * g * g;
  update = (m_next / correction1) / (sqrt(v_next / correction2) + 1e-8);
  w_next = w - rate * (update + decay * w);
}
