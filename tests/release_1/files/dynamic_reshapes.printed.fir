Inputs:
  volume_g_float[iS0{D}, iS1{H}, iS2{W}]
  sheet_g_float[iS3{M}, iS4{N}]
  length: int64_t
Outputs:
  y_g_float[iS15{length}]

%kernel {
require(( ( D * H ) * W ) == length, "a reshape from [D, H, W] to [length] must keep the number of elements");
require(( M * N ) == length, "a reshape from [M, N] to [length] must keep the number of elements");
first_l_float[iS10{length}rf] = reshape( volume_g_float[iS0{D}, iS1{H}, iS2{W}] )
second_l_float[iS14{length}rf] = reshape( sheet_g_float[iS3{M}, iS4{N}] )
y_g_float[iS15{length}]
   = first_l_float[iS10{length}rf]
   - second_l_float[iS14{length}rf];

TransformPrinter :
volume_g_float[iS0{D}, iS1{H}, iS2{W}]
  logical domain: (iS0{D}, iS1{H}, iS2{W})
  contiguity: t t t
  loop domain: (iS0{D}, iS1{H}, iS2{W})
sheet_g_float[iS3{M}, iS4{N}]
  logical domain: (iS3{M}, iS4{N})
  contiguity: t t
  loop domain: (iS3{M}, iS4{N})
first_l_float[iS10{length}rf]
  root domain: (iS5{D}rf, iS6{H}rf, iS7{W}rf)
    Merge: iS5{D}rf and iS6{H}rf -> iS8{( D * H )}rf
    Merge: iS8{( D * H )}rf and iS7{W}rf -> iS10{length}rf
  logical domain: (iS10{length}rf)
  contiguity: t
    Merge: iS5{D}rf and iS6{H}rf -> iS8{( D * H )}rf
    Merge: iS8{( D * H )}rf and iS7{W}rf -> iS10{length}rf
  loop domain: (iS10{length}rf)
second_l_float[iS14{length}rf]
  root domain: (iS11{M}rf, iS12{N}rf)
    Merge: iS11{M}rf and iS12{N}rf -> iS14{length}rf
  logical domain: (iS14{length}rf)
  contiguity: t
    Merge: iS11{M}rf and iS12{N}rf -> iS14{length}rf
  loop domain: (iS14{length}rf)
y_g_float[iS15{length}]
  logical domain: (iS15{length})
  contiguity: t
  loop domain: (iS15{length})
} // %kernel
