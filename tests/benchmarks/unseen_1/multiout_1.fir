# sizes: B=32 A=200700
# tiny: B=2 A=77
# data: anchors = torch.rand(shape) * 300 + torch.tensor([0.0, 0.0, 320.0, 320.0])
# data: deltas = 0.3 * torch.randn(shape)
# A region proposal head: boxes decoded from anchors and clipped to the image, their areas, scores and a keep flag.
Inputs:
  deltas: float[B, A, 4]
  objectness: half[B, A]
  anchors: float[A, 4]
Outputs:
  boxes: float
  area: float
  score: float
  keep: bool

%kernel_math {
  wh = anchors[:, 2:] - anchors[:, :2];
  centre = anchors[:, :2] + 0.5 * wh + deltas[..., :2] * wh;
  extent = wh * exp(minimum(deltas[..., 2:], 4.135));
  boxes = clamp(cat([centre - 0.5 * extent, centre + 0.5 * extent], axis=2), 0.0, 800.0);
  bw = boxes[..., 2] - boxes[..., 0];
  bh = boxes[..., 3] - boxes[..., 1];
  area = bw * bh;
  score = sigmoid(objectness);
  keep = bw >= 2.0 && bh >= 2.0 && score > 0.05;
}
