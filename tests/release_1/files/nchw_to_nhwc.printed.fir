Inputs:
  x_g___bfloat[iS0{N}, iS1{C}, iS2{H}, iS3{W}]
  scale_g___bfloat[iS4{C}]
Outputs:
  y_g___bfloat[iS27{N}, iS28{H}, iS29{W}, iS30{C}]

%kernel {
y.1_l___bfloat[iS5{C}, bS6{1}, bS7{1}]
   = broadcast( scale_g___bfloat[iS4{C}], flags = {false, true, true} )
y.2_l_float[iS8{N}, iS9{C}, iS10{H}, iS11{W}]
   = __bfloat2float(x_g___bfloat[iS0{N}, iS1{C}, iS2{H}, iS3{W}]);
y.3_l_float[iS12{C}, bS13{1}, bS14{1}]
   = __bfloat2float(y.1_l___bfloat[iS5{C}, bS6{1}, bS7{1}]);
y.4_l_float[bS15{1}, iS16{C}, bS17{1}, bS18{1}]
   = broadcast( y.3_l_float[iS12{C}, bS13{1}, bS14{1}], flags = {true, false, false, false} )
y.5_l_float[iS19{N}, iS20{C}, iS21{H}, iS22{W}]
   = y.2_l_float[iS8{N}, iS9{C}, iS10{H}, iS11{W}]
   * y.4_l_float[bS15{1}, iS16{C}, bS17{1}, bS18{1}];
y.6_l_float[iS23{N}, iS25{H}, iS26{W}, iS24{C}]
   = Set.Permute( y.5_l_float[iS19{N}, iS20{C}, iS21{H}, iS22{W}] )
y_g___bfloat[iS27{N}, iS28{H}, iS29{W}, iS30{C}]
   = __float2bfloat(y.6_l_float[iS23{N}, iS25{H}, iS26{W}, iS24{C}]);

TransformPrinter :
x_g___bfloat[iS0{N}, iS1{C}, iS2{H}, iS3{W}]
  logical domain: (iS0{N}, iS1{C}, iS2{H}, iS3{W})
  contiguity: t t t t
  loop domain: (iS0{N}, iS1{C}, iS2{H}, iS3{W})
scale_g___bfloat[iS4{C}]
  logical domain: (iS4{C})
  contiguity: t
  loop domain: (iS4{C})
y.1_l___bfloat[iS5{C}, bS6{1}, bS7{1}]
  logical domain: (iS5{C}, bS6{1}, bS7{1})
  contiguity: t n n
  loop domain: (iS5{C}, bS6{1}, bS7{1})
y.2_l_float[iS8{N}, iS9{C}, iS10{H}, iS11{W}]
  logical domain: (iS8{N}, iS9{C}, iS10{H}, iS11{W})
  contiguity: t t t t
  loop domain: (iS8{N}, iS9{C}, iS10{H}, iS11{W})
y.3_l_float[iS12{C}, bS13{1}, bS14{1}]
  logical domain: (iS12{C}, bS13{1}, bS14{1})
  contiguity: t n n
  loop domain: (iS12{C}, bS13{1}, bS14{1})
y.4_l_float[bS15{1}, iS16{C}, bS17{1}, bS18{1}]
  logical domain: (bS15{1}, iS16{C}, bS17{1}, bS18{1})
  contiguity: n t n n
  loop domain: (bS15{1}, iS16{C}, bS17{1}, bS18{1})
y.5_l_float[iS19{N}, iS20{C}, iS21{H}, iS22{W}]
  logical domain: (iS19{N}, iS20{C}, iS21{H}, iS22{W})
  contiguity: t t t t
  loop domain: (iS19{N}, iS20{C}, iS21{H}, iS22{W})
y.6_l_float[iS23{N}, iS25{H}, iS26{W}, iS24{C}]
  root domain: (iS23{N}, iS24{C}, iS25{H}, iS26{W})
  logical domain: (iS23{N}, iS25{H}, iS26{W}, iS24{C})
  contiguity: t t t t
  loop domain: (iS23{N}, iS25{H}, iS26{W}, iS24{C})
y_g___bfloat[iS27{N}, iS28{H}, iS29{W}, iS30{C}]
  logical domain: (iS27{N}, iS28{H}, iS29{W}, iS30{C})
  contiguity: t t t t
  loop domain: (iS27{N}, iS28{H}, iS29{W}, iS30{C})
} // %kernel
