# sizes: B=512 C=116 H=28 W=28
# tiny: B=2 C=6 H=5 W=7
# ShuffleNet V2 in NCHW: join the two branches, shuffle the channels in two groups, and split them for the next unit.
Inputs:
  kept: half[B, C, H, W]
  branch: half[B, C, H, W]
Outputs:
  left: half
  right: half

%kernel_math {
  both = cat([kept, relu(branch)], axis=1);
  mixed = reshape(permute(reshape(both, [B, 2, C, H, W]), [0, 2, 1, 3, 4]), [B, 2 * C, H, W]);
  left = mixed[:, :C];
  right = mixed[:, C:];
}
