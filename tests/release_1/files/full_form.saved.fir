# The full form, as nvFuser prints it: each row divided by the sum of its magnitudes.
Inputs:
  T0_g___half[iS0{i0}, iS1{i1}]
Outputs:
  T7_g___half[iS14{i0}, iS15{i1}]

%kernel_math {
T1_l_float[iS2{i0}, iS3{i1}]
   = __half2float(T0_g___half[iS0{i0}, iS1{i1}]);
T2_l_float[iS4{i0}, iS5{i1}]
   = abs(T1_l_float[iS2{i0}, iS3{i1}]);
T3_l_float[iS6{i0}, rS7{i1}]
   = reduction( T2_l_float[iS4{i0}, iS5{i1}], op = add, initial value = float(0), allreduce = false )
T4_l_float[iS8{i0}, bS9{1}]
   = broadcast( T3_l_float[iS6{i0}, rS7{i1}], flags = {false, true} )
T5_l_float[iS10{i0}, bS11{1}]
   = T4_l_float[iS8{i0}, bS9{1}]
   + double(0.001);
T6_l_float[iS12{i0}, iS13{i1}]
   = T1_l_float[iS2{i0}, iS3{i1}]
   / T5_l_float[iS10{i0}, bS11{1}];
T7_g___half[iS14{i0}, iS15{i1}]
   = __float2half(T6_l_float[iS12{i0}, iS13{i1}]);
} // %kernel_math
%schedule {
  reset
  variant
  assume i0 >= 1
  assume i1 >= 1
  assume i1 % 8 == 0
  recompute
  resize T3,1,0,4096 - i1
  split T3,1,8
  split T3,1,128
  reorder T3,0,2,1,3
  parallelize T3,0,BIDx
  parallelize T3,1,TIDx
  parallelize T3,2,Unroll
  parallelize T3,3,Vectorize
  resize T7,1,0,4096 - i1
  split T7,1,8
  split T7,1,128
  reorder T7,0,2,1,3
  parallelize T7,0,BIDx
  parallelize T7,1,TIDx
  parallelize T7,2,Unroll
  parallelize T7,3,Vectorize
  segment T7
  inline T3,1
  variant
  recompute
  align T3,0,8
  split T3,1,8
  split T3,1,192
  split T3,1,3
  reorder T3,0,3,1,2,4
  parallelize T3,0,BIDx
  parallelize T3,1,TIDx
  parallelize T3,3,Unswitch
  parallelize T3,4,Vectorize
  align T7,0,8
  split T7,1,8
  split T7,1,192
  split T7,1,3
  reorder T7,0,3,1,2,4
  parallelize T7,0,BIDx
  parallelize T7,1,TIDx
  parallelize T7,3,Unswitch
  parallelize T7,4,Vectorize
  segment T7
  inline T3,1
  variant
  recompute
  split T3,1,512
  split T3,1,8
  reorder T3,0,3,1,2
  parallelize T3,0,BIDx
  parallelize T3,1,TIDx
  parallelize T3,3,Unswitch
  split T7,1,512
  split T7,1,8
  reorder T7,0,3,1,2
  parallelize T7,0,BIDx
  parallelize T7,1,TIDx
  parallelize T7,3,Unswitch
  segment T7
  inline T3,1
}
