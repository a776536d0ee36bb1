# Each element's share of its row, by softmax, and the total share of each column.
Inputs:
  x: float[M, N]
  temperature: float
Outputs:
  shares
  totals

%kernel_math {
  e = exp((x - max(x, axis=1, keepdims=true)) / temperature);
  shares = e / sum(e, axis=1, keepdims=true);
  totals = sum(shares, axis=0);
}
