# sizes: B=3 T=8192 C=2560
# tiny: B=2 T=21 C=40
# data: doc = (torch.rand(shape) < max(1 / 700, 3 / T)).cumsum(1)
# RecurrentGemma on packed documents: a causal depthwise convolution whose four taps do not reach back into an earlier document.
Inputs:
  x: bfloat16[B, T, C]
  doc: int[B, T]
  taps: bfloat16[4, C]
  bias: bfloat16[C]
Outputs:
  y: bfloat16

%kernel_math {
  past = pad(x, [[0, 0], [3, 0], [0, 0]]);
  owner = pad(doc, [[0, 0], [3, 0]], value=-1);
  back1 = where((owner[:, 2:T + 2] == doc)[:, :, None], past[:, 2:T + 2], 0.0);
  back2 = where((owner[:, 1:T + 1] == doc)[:, :, None], past[:, 1:T + 1], 0.0);
  back3 = where((owner[:, :T] == doc)[:, :, None], past[:, :T], 0.0);
  y = bias + taps[3] * x + taps[2] * back1 + taps[1] * back2 + taps[0] * back3;
}
