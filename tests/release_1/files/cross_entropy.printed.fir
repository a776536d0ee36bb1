Inputs:
  x_g___bfloat[iS0{M}, iS1{V}]
  target_g_int[iS2{M}]
Outputs:
  loss_g_float[iS29{M}]

%kernel {
top.1_l_float[iS3{M}, iS4{V}]
   = __bfloat2float(x_g___bfloat[iS0{M}, iS1{V}]);
top.2_l_float[iS5{M}, rS6{V}]
   = reduction( top.1_l_float[iS3{M}, iS4{V}], op = max, initial value = float(-inf), allreduce = false )
top_l_float[iS7{M}, bS8{1}]
   = broadcast( top.2_l_float[iS5{M}, rS6{V}], flags = {false, true} )
lse.1_l_float[iS9{M}, iS10{V}]
   = top.1_l_float[iS3{M}, iS4{V}]
   - top_l_float[iS7{M}, bS8{1}];
lse.2_l_float[iS11{M}, iS12{V}]
   = expf(lse.1_l_float[iS9{M}, iS10{V}]);
lse.3_l_float[iS13{M}, rS14{V}]
   = reduction( lse.2_l_float[iS11{M}, iS12{V}], op = add, initial value = float(0), allreduce = false )
lse.4_l_float[iS15{M}, bS16{1}]
   = broadcast( lse.3_l_float[iS13{M}, rS14{V}], flags = {false, true} )
lse.5_l_float[iS17{M}, bS18{1}]
   = logf(lse.4_l_float[iS15{M}, bS16{1}]);
lse_l_float[iS19{M}, bS20{1}]
   = lse.5_l_float[iS17{M}, bS18{1}]
   + top_l_float[iS7{M}, bS8{1}];
loss.1_l_int[iS21{M}, bS22{1}]
   = broadcast( target_g_int[iS2{M}], flags = {false, true} )
loss.2_l___bfloat[iS23{M}, bS24{1}]
   = torchGather( x_g___bfloat[iS0{M}, iS1{V}], dim = 1, loss.1_l_int[iS21{M}, bS22{1}] )
loss.3_l_float[iS25{M}, bS26{1}]
   = __bfloat2float(loss.2_l___bfloat[iS23{M}, bS24{1}]);
loss.4_l_float[iS27{M}, bS28{1}]
   = lse_l_float[iS19{M}, bS20{1}]
   - loss.3_l_float[iS25{M}, bS26{1}];
loss_g_float[iS29{M}]
   = squeeze( loss.4_l_float[iS27{M}, bS28{1}], flags = {false, true} )

TransformPrinter :
x_g___bfloat[iS0{M}, iS1{V}]
  logical domain: (iS0{M}, iS1{V})
  contiguity: t t
  loop domain: (iS0{M}, iS1{V})
target_g_int[iS2{M}]
  logical domain: (iS2{M})
  contiguity: t
  loop domain: (iS2{M})
top.1_l_float[iS3{M}, iS4{V}]
  logical domain: (iS3{M}, iS4{V})
  contiguity: t t
  loop domain: (iS3{M}, iS4{V})
top.2_l_float[iS5{M}, rS6{V}]
  logical domain: (iS5{M}, rS6{V})
  contiguity: t n
  loop domain: (iS5{M}, rS6{V})
top_l_float[iS7{M}, bS8{1}]
  logical domain: (iS7{M}, bS8{1})
  contiguity: t n
  loop domain: (iS7{M}, bS8{1})
lse.1_l_float[iS9{M}, iS10{V}]
  logical domain: (iS9{M}, iS10{V})
  contiguity: t t
  loop domain: (iS9{M}, iS10{V})
lse.2_l_float[iS11{M}, iS12{V}]
  logical domain: (iS11{M}, iS12{V})
  contiguity: t t
  loop domain: (iS11{M}, iS12{V})
lse.3_l_float[iS13{M}, rS14{V}]
  logical domain: (iS13{M}, rS14{V})
  contiguity: t n
  loop domain: (iS13{M}, rS14{V})
lse.4_l_float[iS15{M}, bS16{1}]
  logical domain: (iS15{M}, bS16{1})
  contiguity: t n
  loop domain: (iS15{M}, bS16{1})
lse.5_l_float[iS17{M}, bS18{1}]
  logical domain: (iS17{M}, bS18{1})
  contiguity: t n
  loop domain: (iS17{M}, bS18{1})
lse_l_float[iS19{M}, bS20{1}]
  logical domain: (iS19{M}, bS20{1})
  contiguity: t n
  loop domain: (iS19{M}, bS20{1})
loss.1_l_int[iS21{M}, bS22{1}]
  logical domain: (iS21{M}, bS22{1})
  contiguity: t n
  loop domain: (iS21{M}, bS22{1})
loss.2_l___bfloat[iS23{M}, bS24{1}]
  logical domain: (iS23{M}, bS24{1})
  contiguity: t n
  loop domain: (iS23{M}, bS24{1})
loss.3_l_float[iS25{M}, bS26{1}]
  logical domain: (iS25{M}, bS26{1})
  contiguity: t n
  loop domain: (iS25{M}, bS26{1})
loss.4_l_float[iS27{M}, bS28{1}]
  logical domain: (iS27{M}, bS28{1})
  contiguity: t n
  loop domain: (iS27{M}, bS28{1})
loss_g_float[iS29{M}]
  logical domain: (iS29{M})
  contiguity: t
  loop domain: (iS29{M})
} // %kernel
