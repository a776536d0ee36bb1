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
