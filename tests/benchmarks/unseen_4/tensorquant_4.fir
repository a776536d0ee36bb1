# sizes: B=64 C=256 H=56 W=56
# tiny: B=2 C=12 H=6 W=7
# Dynamic quantisation of a CNN's activations: shortcut and hard swish, the whole tensor's range, then asymmetric uint8.
Inputs:
  x: half[B, C, H, W]
  shortcut: half[B, C, H, W]
Outputs:
  q: uint8
  scale: float
  zero: int

%kernel_math {
  s = x + shortcut;
  a = s * clamp(s + 3.0, 0.0, 6.0) / 6.0;
  lo = minimum(min(a), 0.0);
  scale = (maximum(max(a), 0.0) - lo) / 255.0;
  zero = nearbyint(-lo / scale);
  q = clamp(nearbyint(a / scale) + zero, 0.0, 255.0);
}
