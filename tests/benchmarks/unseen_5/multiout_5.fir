# sizes: N=3700000
# tiny: N=211
# A ray tracer's triangle setup before the BVH build: bounding boxes, centroids, unit normals, areas and a flag for slivers.
Inputs:
  corner: float[N, 3, 3]
Outputs:
  box_lo: float
  box_hi: float
  centroid: float
  normal: half
  area: float
  sliver: bool

%kernel_math {
  box_lo = min(corner, axis=1);
  box_hi = max(corner, axis=1);
  centroid = mean(corner, axis=1);
  e = corner[:, 1] - corner[:, 0];
  f = corner[:, 2] - corner[:, 0];
  cross = cat([e[:, 1:2] * f[:, 2:3] - e[:, 2:3] * f[:, 1:2],
               e[:, 2:3] * f[:, 0:1] - e[:, 0:1] * f[:, 2:3],
               e[:, 0:1] * f[:, 1:2] - e[:, 1:2] * f[:, 0:1]], axis=1);
  area = 0.5 * sqrt(sum(cross * cross, axis=1));
  normal = cross / maximum(2.0 * area, 1e-20)[:, None];
  side = max(box_hi - box_lo, axis=1);
  sliver = area < 0.1 * side * side;
}
