# No replay cancels a view. `shifted` is inlined into loops of 5 columns, which `grouped`
# then shares through its root axes: it is still stored as [M, 3, N / 3].
Inputs:
  x: float[M, N]
Outputs:
  grouped
  doubled

%kernel_math {
  shifted = x - 0.5;
  grouped = reshape(shifted, [M, 3, -1]);
  doubled = shifted * 2.0;
}

%schedule {
  split doubled,-1,5
  computeAt shifted,doubled,-1
  parallelize doubled,0,BIDx
  parallelize doubled,2,TIDx
}
%schedule {
  reset
  split doubled,-1,5
  computeAt shifted,doubled,-1
  parallelize doubled,0,BIDx
  parallelize doubled,2,TIDx
}
