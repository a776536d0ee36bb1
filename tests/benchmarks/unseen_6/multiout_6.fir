# sizes: N=2500000
# tiny: N=203
# data: inv_mass = 0.5 + torch.rand(shape)
# data: dt = 0.01
# A robot simulator's free rigid bodies: semi-implicit Euler for velocity, position and unit quaternion, with kinetic energies and a sleep flag.
Inputs:
  pos: float[N, 3]
  quat: float[N, 4]
  vel: float[N, 3]
  spin: float[N, 3]
  force: float[N, 3]
  inv_mass: float[N]
  gravity: float[3]
  dt: double
Outputs:
  new_pos: float
  new_quat: float
  new_vel: float
  energy: float
  asleep: bool

%kernel_math {
  new_vel = 0.999 * (vel + dt * (force * inv_mass[:, None] + gravity));
  new_pos = pos + dt * new_vel;
  w = quat[:, :1];
  u = quat[:, 1:];
  cross = cat([spin[:, 1:2] * u[:, 2:3] - spin[:, 2:3] * u[:, 1:2],
               spin[:, 2:3] * u[:, 0:1] - spin[:, 0:1] * u[:, 2:3],
               spin[:, 0:1] * u[:, 1:2] - spin[:, 1:2] * u[:, 0:1]], axis=1);
  turned = quat + 0.5 * dt * cat([-sum(spin * u, axis=1, keepdims=true), w * spin + cross], axis=1);
  new_quat = turned * rsqrt(sum(turned * turned, axis=1, keepdims=true));
  energy = 0.5 * sum(new_vel * new_vel, axis=1) / inv_mass;
  asleep = (energy < 0.5) && (max(abs(spin), axis=1) < 1.0);
}
