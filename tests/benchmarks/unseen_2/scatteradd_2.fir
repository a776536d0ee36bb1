# sizes: P=1000000 C=80 G=32400
# tiny: P=200 C=20 G=30
# data: cell = (torch.arange(P) // 8 * 7919 + torch.randint(0, 2, shape)) % G
# data: inside = torch.rand(shape) < 0.9
# Bird's-eye-view pooling: the features of camera frustum points are averaged into the grid cells that they fall in.
Inputs:
  feats: float[P, C]
  cell: int[P]
  inside: bool[P]
  G: int64
Outputs:
  bev: half
  hits: float

%kernel_math {
  w = cast(inside, float);
  total = scatter(full([G, C], 0.0, float), expand(cell[:, None], [P, C]), feats * w[:, None], axis=0, accumulate=true);
  hits = scatter(full([G], 0.0, float), cell, w, axis=0, accumulate=true);
  bev = total / maximum(hits, 1.0)[:, None];
}
