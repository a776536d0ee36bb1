# sizes: B=192 C=64 H=32 W=32
# tiny: B=3 C=5 H=6 W=7
# data: dt = 0.005
# A neural ODE's Bogacki-Shampine step: one scaled error norm over the whole batch decides whether the state advances in place, and sets the next step.
Inputs:
  y: float[B, C, H, W]
  k1: float[B, C, H, W]
  k2: float[B, C, H, W]
  k3: float[B, C, H, W]
  k4: float[B, C, H, W]
  dt: double
Outputs:
  y1: float inplace(y)
  slope: float inplace(k1)
  ratio: float
  next_dt: float

%kernel_math {
  trial = y + dt * (2.0 * k1 + 3.0 * k2 + 4.0 * k3) / 9.0;
  error = dt * (6.0 * k2 + 8.0 * k3 - 5.0 * k1 - 9.0 * k4) / 72.0;
  scaled = error / (1e-3 + 1e-3 * maximum(abs(y), abs(trial)));
  ratio = sqrt(mean(scaled * scaled));
  y1 = where(ratio <= 1.0, trial, y);
  slope = where(ratio <= 1.0, k4, k1);
  next_dt = dt * clamp(0.9 * pow(ratio, -1.0 / 3.0), 0.2, 10.0);
}
