# sizes: N=262144 K=8192 D=256
# tiny: N=90 K=12 D=24
# data: code = torch.randint(0, K, shape)
# data: usage = 1 + 30 * torch.rand(shape)
# A vector quantiser's codebook update: latents are summed and counted by their code, into moving averages whose ratio is the new codebook.
Inputs:
  z: float[N, D]
  code: int64[N]
  total: float[K, D]
  usage: float[K]
Outputs:
  total1: float inplace(total)
  usage1: float inplace(usage)
  codebook: float

%kernel_math {
  sums = scatter(full([K, D], 0.0, float), expand(code[:, None], [N, D]), z, axis=0, accumulate=true);
  counts = scatter(full([K], 0.0, float), code, full([N], 1.0, float), axis=0, accumulate=true);
  total1 = 0.99 * total + 0.01 * sums;
  usage1 = 0.99 * usage + 0.01 * counts;
  codebook = total1 / (usage1 + 1e-5)[:, None];
}
