# sizes: E=600000 N=20000 F=128
# tiny: E=90 N=12 F=24
# data: source = torch.randint(0, N, shape)
# data: target = torch.randint(0, N, shape).sort()[0]
# data: distance = 0.8 + 4.2 * torch.rand(shape)
# SchNet's continuous-filter convolution: a neighbour's features times the edge's filter and a cosine cutoff, summed into each atom.
Inputs:
  x: float[N, F]
  filt: float[E, F]
  distance: float[E]
  source: int64[E]
  target: int64[E]
Outputs:
  out: float

%kernel_math {
  cutoff = 0.5 * (cos(distance * 0.62831853) + 1.0);
  message = index_select(x, source, axis=0) * filt * cutoff[:, None];
  out = scatter(full([N, F], 0.0, float), expand(target[:, None], [E, F]), message, axis=0, accumulate=true);
}
