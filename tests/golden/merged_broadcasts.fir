# RUN: fusec print-maps %s
# RUN: fusec print-maps %s --why bS14,bS19
# RUN: fusec print-maps %s --why iS2,bS7
Inputs:
  gain: float[1, 1]
  x: float[N, 1, 1]
Outputs:
  y

%kernel_math {
  held = set(gain);
  wide = held[None];
  y = wide * x;
}

%schedule {
  merge gain,0
  merge held,0
  merge wide,1
  merge wide,0
  merge x,1
  merge x,0
  merge y,1
  merge y,0
  parallelize y,0,BIDx
}
