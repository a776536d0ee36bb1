# sizes: B=8 T=250 U=61 D=640
# tiny: B=2 T=11 U=5 D=40
# data: joint = torch.randn(shape).tanh()
# A transducer's joiner: backward of tanh(frame + label + bias), where every audio frame meets every label position.
Inputs:
  djoint: bfloat16[B, T, U, D]
  joint: bfloat16[B, T, U, D]
Outputs:
  dframe: bfloat16
  dlabel: bfloat16
  dbias: float

%kernel_math {
  dsum = djoint * (1.0 - joint * joint);
  dframe = sum(dsum, axis=2);
  dlabel = sum(dsum, axis=1);
  dbias = sum(dsum, axis=[0, 1, 2]);
}
