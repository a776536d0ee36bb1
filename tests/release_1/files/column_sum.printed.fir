Inputs:
  x_g___bfloat[iS0{M}, iS1{N}]
Outputs:
  y_g___bfloat[iS6{N}]

%kernel {
y.1_l_float[iS2{M}, iS3{N}]
   = __bfloat2float(x_g___bfloat[iS0{M}, iS1{N}]);
y.2_l_float[rS4{M}, iS5{N}]
   = reduction( y.1_l_float[iS2{M}, iS3{N}], op = add, initial value = float(0), allreduce = false )
y_g___bfloat[iS6{N}]
   = __float2bfloat(y.2_l_float[rS4{M}, iS5{N}]);

TransformPrinter :
x_g___bfloat[iS0{M}, iS1{N}]
  logical domain: (iS0{M}, iS1{N})
  contiguity: t t
  loop domain: (iS0{M}, iS1{N})
y.1_l_float[iS2{M}, iS3{N}]
  logical domain: (iS2{M}, iS3{N})
  contiguity: t t
  loop domain: (iS2{M}, iS3{N})
y.2_l_float[rS4{M}, iS5{N}]
  logical domain: (rS4{M}, iS5{N})
  contiguity: n t
  loop domain: (rS4{M}, iS5{N})
y_g___bfloat[iS6{N}]
  logical domain: (iS6{N})
  contiguity: t
  loop domain: (iS6{N})
} // %kernel
