# sizes: H=8 T=32768 D=128
# tiny: H=2 T=64 D=64
# KIVI's cache compression, at 8 bits: keys get a range for each channel over 32 tokens, values for each token over 32 channels.
Inputs:
  k: half[H, T, D]
  v: half[H, T, D]
Outputs:
  kq: uint8
  k_low: half
  k_step: half
  vq: uint8
  v_low: half
  v_step: half

%kernel_math {
  kg = reshape(k, [H, T / 32, 32, D]);
  k_low = min(kg, axis=2, keepdims=true);
  k_step = (max(kg, axis=2, keepdims=true) - k_low) / 255.0;
  kq = reshape(nearbyint((kg - k_low) / k_step), [H, T, D]);
  vg = reshape(v, [H, T, D / 32, 32]);
  v_low = min(vg, axis=3, keepdims=true);
  v_step = (max(vg, axis=3, keepdims=true) - v_low) / 255.0;
  vq = reshape(nearbyint((vg - v_low) / v_step), [H, T, D]);
}
