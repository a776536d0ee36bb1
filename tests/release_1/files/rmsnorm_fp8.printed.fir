Inputs:
  x_g___bfloat[iS0{M}, iS1{N}]
  r_g___bfloat[iS2{M}, iS3{N}]
  w_g___bfloat[iS4{N}]
Outputs:
  q_g___e4m3[iS43{M}, iS44{N}]
  scale_g_float[iS39{M}, bS40{1}]
  h_g___bfloat[iS11{M}, iS12{N}]

%kernel {
h.1_l_float[iS5{M}, iS6{N}]
   = __bfloat2float(x_g___bfloat[iS0{M}, iS1{N}]);
h.2_l_float[iS7{M}, iS8{N}]
   = __bfloat2float(r_g___bfloat[iS2{M}, iS3{N}]);
h.3_l_float[iS9{M}, iS10{N}]
   = h.1_l_float[iS5{M}, iS6{N}]
   + h.2_l_float[iS7{M}, iS8{N}];
h_g___bfloat[iS11{M}, iS12{N}]
   = __float2bfloat(h.3_l_float[iS9{M}, iS10{N}]);
y.1_l_float[iS13{M}, iS14{N}]
   = h.3_l_float[iS9{M}, iS10{N}]
   * h.3_l_float[iS9{M}, iS10{N}];
y.2_l_float[iS15{M}, rS16{N}]
   = reduction( y.1_l_float[iS13{M}, iS14{N}], op = add, initial value = float(0), allreduce = false )
y.3_l_float[iS17{M}]
   = y.2_l_float[iS15{M}, rS16{N}]
   / N;
y.4_l_float[iS18{M}, bS19{1}]
   = broadcast( y.3_l_float[iS17{M}], flags = {false, true} )
y.5_l_float[iS20{M}, bS21{1}]
   = y.4_l_float[iS18{M}, bS19{1}]
   + double(1e-05);
y.6_l_float[iS22{M}, bS23{1}]
   = rsqrtf(y.5_l_float[iS20{M}, bS21{1}]);
y.7_l_float[iS24{M}, iS25{N}]
   = h.3_l_float[iS9{M}, iS10{N}]
   * y.6_l_float[iS22{M}, bS23{1}];
y.8_l_float[iS26{N}]
   = __bfloat2float(w_g___bfloat[iS4{N}]);
y.9_l_float[bS27{1}, iS28{N}]
   = broadcast( y.8_l_float[iS26{N}], flags = {true, false} )
y_l_float[iS29{M}, iS30{N}]
   = y.7_l_float[iS24{M}, iS25{N}]
   * y.9_l_float[bS27{1}, iS28{N}];
scale.1_l_float[iS31{M}, iS32{N}]
   = abs(y_l_float[iS29{M}, iS30{N}]);
scale.2_l_float[iS33{M}, rS34{N}]
   = reduction( scale.1_l_float[iS31{M}, iS32{N}], op = max, initial value = float(-inf), allreduce = false )
scale.3_l_float[iS35{M}, bS36{1}]
   = broadcast( scale.2_l_float[iS33{M}, rS34{N}], flags = {false, true} )
scale.4_l_float[iS37{M}, bS38{1}]
   = max(scale.3_l_float[iS35{M}, bS36{1}], double(1e-10));
scale_g_float[iS39{M}, bS40{1}]
   = scale.4_l_float[iS37{M}, bS38{1}]
   / double(448);
q.1_l_float[iS41{M}, iS42{N}]
   = y_l_float[iS29{M}, iS30{N}]
   / scale_g_float[iS39{M}, bS40{1}];
q_g___e4m3[iS43{M}, iS44{N}]
   = __float2e4m3(q.1_l_float[iS41{M}, iS42{N}]);

TransformPrinter :
x_g___bfloat[iS0{M}, iS1{N}]
  logical domain: (iS0{M}, iS1{N})
  contiguity: t t
  loop domain: (iS0{M}, iS1{N})
r_g___bfloat[iS2{M}, iS3{N}]
  logical domain: (iS2{M}, iS3{N})
  contiguity: t t
  loop domain: (iS2{M}, iS3{N})
w_g___bfloat[iS4{N}]
  logical domain: (iS4{N})
  contiguity: t
  loop domain: (iS4{N})
h.1_l_float[iS5{M}, iS6{N}]
  logical domain: (iS5{M}, iS6{N})
  contiguity: t t
  loop domain: (iS5{M}, iS6{N})
h.2_l_float[iS7{M}, iS8{N}]
  logical domain: (iS7{M}, iS8{N})
  contiguity: t t
  loop domain: (iS7{M}, iS8{N})
h.3_l_float[iS9{M}, iS10{N}]
  logical domain: (iS9{M}, iS10{N})
  contiguity: t t
  loop domain: (iS9{M}, iS10{N})
h_g___bfloat[iS11{M}, iS12{N}]
  logical domain: (iS11{M}, iS12{N})
  contiguity: t t
  loop domain: (iS11{M}, iS12{N})
y.1_l_float[iS13{M}, iS14{N}]
  logical domain: (iS13{M}, iS14{N})
  contiguity: t t
  loop domain: (iS13{M}, iS14{N})
y.2_l_float[iS15{M}, rS16{N}]
  logical domain: (iS15{M}, rS16{N})
  contiguity: t n
  loop domain: (iS15{M}, rS16{N})
y.3_l_float[iS17{M}]
  logical domain: (iS17{M})
  contiguity: t
  loop domain: (iS17{M})
y.4_l_float[iS18{M}, bS19{1}]
  logical domain: (iS18{M}, bS19{1})
  contiguity: t n
  loop domain: (iS18{M}, bS19{1})
y.5_l_float[iS20{M}, bS21{1}]
  logical domain: (iS20{M}, bS21{1})
  contiguity: t n
  loop domain: (iS20{M}, bS21{1})
y.6_l_float[iS22{M}, bS23{1}]
  logical domain: (iS22{M}, bS23{1})
  contiguity: t n
  loop domain: (iS22{M}, bS23{1})
y.7_l_float[iS24{M}, iS25{N}]
  logical domain: (iS24{M}, iS25{N})
  contiguity: t t
  loop domain: (iS24{M}, iS25{N})
y.8_l_float[iS26{N}]
  logical domain: (iS26{N})
  contiguity: t
  loop domain: (iS26{N})
y.9_l_float[bS27{1}, iS28{N}]
  logical domain: (bS27{1}, iS28{N})
  contiguity: n t
  loop domain: (bS27{1}, iS28{N})
y_l_float[iS29{M}, iS30{N}]
  logical domain: (iS29{M}, iS30{N})
  contiguity: t t
  loop domain: (iS29{M}, iS30{N})
scale.1_l_float[iS31{M}, iS32{N}]
  logical domain: (iS31{M}, iS32{N})
  contiguity: t t
  loop domain: (iS31{M}, iS32{N})
scale.2_l_float[iS33{M}, rS34{N}]
  logical domain: (iS33{M}, rS34{N})
  contiguity: t n
  loop domain: (iS33{M}, rS34{N})
scale.3_l_float[iS35{M}, bS36{1}]
  logical domain: (iS35{M}, bS36{1})
  contiguity: t n
  loop domain: (iS35{M}, bS36{1})
scale.4_l_float[iS37{M}, bS38{1}]
  logical domain: (iS37{M}, bS38{1})
  contiguity: t n
  loop domain: (iS37{M}, bS38{1})
scale_g_float[iS39{M}, bS40{1}]
  logical domain: (iS39{M}, bS40{1})
  contiguity: t n
  loop domain: (iS39{M}, bS40{1})
q.1_l_float[iS41{M}, iS42{N}]
  logical domain: (iS41{M}, iS42{N})
  contiguity: t t
  loop domain: (iS41{M}, iS42{N})
q_g___e4m3[iS43{M}, iS44{N}]
  logical domain: (iS43{M}, iS44{N})
  contiguity: t t
  loop domain: (iS43{M}, iS44{N})
} // %kernel
