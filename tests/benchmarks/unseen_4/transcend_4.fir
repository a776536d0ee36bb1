# sizes: B=64 F=513 T=938
# tiny: B=2 F=17 T=45
# Speech enhancement: the noisy spectrum's magnitude is compressed, masked and expanded, and its phase is turned by a predicted angle.
Inputs:
  re: half[B, F, T]
  im: half[B, F, T]
  mask: half[B, F, T]
  turn: half[B, F, T]
  slope: float[F, 1]
Outputs:
  re1: half
  im1: half

%kernel_math {
  magnitude = sqrt(re * re + im * im + 1e-9);
  cleaned = pow(pow(magnitude, 0.3) * 2.0 * sigmoid(slope * mask), 3.33333333);
  angle = 3.14159265 * tanh(turn);
  gain = cleaned / magnitude;
  re1 = gain * (re * cos(angle) - im * sin(angle));
  im1 = gain * (re * sin(angle) + im * cos(angle));
}
