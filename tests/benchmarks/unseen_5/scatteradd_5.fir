# sizes: F=7500000 C=2500000
# tiny: F=150 C=50
# data: owner = torch.arange(F) * C // F
# data: neighbour = (torch.arange(F) * C // F + torch.randint(1, min(C, 20000), shape)) % C
# data: area = 0.5 + torch.rand(shape)
# An unstructured flow solver: each face's five fluxes, times its area, leave the owner cell's residual and enter the neighbour's.
Inputs:
  flux: float[F, 5]
  area: float[F]
  owner: int[F]
  neighbour: int[F]
  residual: float[C, 5]
Outputs:
  residual1: float inplace(residual)

%kernel_math {
  flow = flux * area[:, None];
  drained = scatter(residual, expand(owner[:, None], [F, 5]), -flow, axis=0, accumulate=true);
  residual1 = scatter(drained, expand(neighbour[:, None], [F, 5]), flow, axis=0, accumulate=true);
}
