# sizes: B=2 D=80 H=112 W=112 C=32
# tiny: B=2 D=3 H=5 W=6 C=16
# data: avg = 0.1 * torch.randn(shape)
# data: inv_std = 0.8 + 0.4 * torch.rand(shape)
# nnU-Net's first stage, channels last: backward of affine 3-D instance norm and a leaky ReLU.
Inputs:
  dout: half[B, D, H, W, C]
  x: half[B, D, H, W, C]
  avg: float[B, C]
  inv_std: float[B, C]
  gamma: float[C]
  beta: float[C]
Outputs:
  dx: half
  dgamma: float
  dbeta: float

%kernel_math {
  r = inv_std[:, None, None, None, :];
  xhat = (x - avg[:, None, None, None, :]) * r;
  dpre = where(xhat * gamma + beta > 0.0, dout, 0.01 * dout);
  s1 = sum(dpre, axis=[1, 2, 3], keepdims=true);
  s2 = sum(dpre * xhat, axis=[1, 2, 3], keepdims=true);
  dx = gamma * r * (dpre - s1 / (D * H * W) - xhat * s2 / (D * H * W));
  dgamma = reshape(sum(s2, axis=0), [C]);
  dbeta = reshape(sum(s1, axis=0), [C]);
}
