# GPTQ weights: eight 4-bit values to a word, with a zero point and a scale for each group of rows.
# sizes: G=32 R=16 N=1792
def nibbles(words) {
  return (words[..., None] >> iota(8, 0, 4, int)) & 15;
}
Inputs:
  packed: int[G * R, N * 8]
  packed_zeros: int[G, N]
  scales: half[G, N * 8]
Outputs:
  w: half

%kernel_math {
  q = reshape(permute(nibbles(packed), [0, 2, 1]), [G, R * 8, N * 8]);
  zeros = reshape(nibbles(packed_zeros), [G, 1, N * 8]) + 1;
  w = reshape((q - zeros) * scales[:, None], [-1, N * 8]);
}
