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
%schedule {
  reset
  variant
  assume N >= 1
  recompute
  split m_next,0,4
  split m_next,0,128
  parallelize m_next,0,BIDx
  parallelize m_next,1,TIDx
  parallelize m_next,2,Vectorize
  split v_next,0,4
  split v_next,0,128
  parallelize v_next,0,BIDx
  parallelize v_next,1,TIDx
  parallelize v_next,2,Vectorize
  split w_next,0,4
  split w_next,0,128
  parallelize w_next,0,BIDx
  parallelize w_next,1,TIDx
  parallelize w_next,2,Vectorize
  segment m_next,v_next,w_next
  variant
  recompute
  split m_next,0,128
  parallelize m_next,0,BIDx
  parallelize m_next,1,TIDx
  split v_next,0,128
  parallelize v_next,0,BIDx
  parallelize v_next,1,TIDx
  split w_next,0,128
  parallelize w_next,0,BIDx
  parallelize w_next,1,TIDx
  segment m_next,v_next,w_next
}
