# sizes: B=64 H=640
# tiny: B=3 H=40
# data: emitted = torch.arange(B) % 3 != 1
# An RNN-T predictor's LSTM cell in greedy decoding: hidden and cell states advance in place only where a token was emitted.
Inputs:
  from_input: half[B, 4 * H]
  from_hidden: half[B, 4 * H]
  bias: half[4 * H]
  h: half[B, H]
  c: float[B, H]
  emitted: bool[B]
Outputs:
  h1: half inplace(h)
  c1: float inplace(c)

%kernel_math {
  i, f, g, o = split(from_input + from_hidden + bias, 4, axis=1);
  cell = sigmoid(f) * c + sigmoid(i) * tanh(g);
  c1 = where(emitted[:, None], cell, c);
  h1 = where(emitted[:, None], sigmoid(o) * tanh(cell), h);
}
