# sizes: B=80 N=500000
# tiny: B=3 N=3001
# data: hit = torch.rand(shape) < torch.linspace(0.6, 0.05, N)
# data: ignored = torch.rand(shape) < 0.05
# Detection metrics: with each class's boxes sorted by score, running true and false positives give precision, recall and their area.
Inputs:
  hit: bool[B, N]
  ignored: bool[B, N]
Outputs:
  precision: float
  recall: float
  ap: float

%kernel_math {
  good = cast(hit && !ignored, float);
  tp = cumsum(good, axis=1);
  fp = cumsum(cast(!hit && !ignored, float), axis=1);
  positives = sum(good, axis=1, keepdims=true);
  precision = tp / maximum(tp + fp, 1.0);
  recall = tp / positives;
  ap = sum(precision * good, axis=1, keepdims=true) / positives;
}
