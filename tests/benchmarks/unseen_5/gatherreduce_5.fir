# sizes: N=1560896 K=27
# tiny: N=203 K=27
# data: column = (torch.arange(N)[:, None] + torch.randint(-2000, 2001, shape)) % N
# data: inv_diag = 0.03 + 0.02 * torch.rand(shape)
# A multigrid smoother: the residual of a banded sparse matrix in ELLPACK rows, and one damped Jacobi sweep.
Inputs:
  entry: float[N, K]
  column: int[N, K]
  x: float[N]
  rhs: float[N]
  inv_diag: float[N]
Outputs:
  residual: float
  x_next: float

%kernel_math {
  residual = rhs - sum(entry * x[column], axis=1);
  x_next = x + 0.6667 * inv_diag * residual;
}
