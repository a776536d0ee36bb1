Inputs:
  x_g___bfloat[iS0{M}, iS1{N}]
  r_g___bfloat[iS2{M}, iS3{N}]
  w_g___bfloat[iS4{N}]
  b_g___bfloat[iS5{N}]
  p: float
  seed: int64_t
  offset: int64_t
Outputs:
  y_g___bfloat[iS52{M}, iS53{N}]
  h_g___bfloat[iS20{M}, iS21{N}]
  mu_g_float[iS25{M}, bS26{1}]
  rstd_g_float[iS38{M}, bS39{1}]
  keep_g_bool[iS8{M}, iS9{N}]

%kernel {
keep.1_l_float[iS6{M}, iS7{N}]
   = rng_uniform({M, N}, float, seed = seed, offset = offset);
keep_g_bool[iS8{M}, iS9{N}]
   = keep.1_l_float[iS6{M}, iS7{N}]
   >= p;
h.1: double = double(1) - p;
h.2: double = double(1) / h.1;
h.3_l_float[iS10{M}, iS11{N}]
   = __bfloat2float(x_g___bfloat[iS0{M}, iS1{N}]);
h.4_l_float[iS12{M}, iS13{N}]
   = h.3_l_float[iS10{M}, iS11{N}]
   * h.2;
h.5_l_float[iS14{M}, iS15{N}]
   = where(keep_g_bool[iS8{M}, iS9{N}], h.4_l_float[iS12{M}, iS13{N}], double(0));
h.6_l_float[iS16{M}, iS17{N}]
   = __bfloat2float(r_g___bfloat[iS2{M}, iS3{N}]);
h.7_l_float[iS18{M}, iS19{N}]
   = h.5_l_float[iS14{M}, iS15{N}]
   + h.6_l_float[iS16{M}, iS17{N}];
h_g___bfloat[iS20{M}, iS21{N}]
   = __float2bfloat(h.7_l_float[iS18{M}, iS19{N}]);
mu.1_l_float[iS22{M}, rS23{N}]
   = reduction( h.7_l_float[iS18{M}, iS19{N}], op = add, initial value = float(0), allreduce = false )
mu.2_l_float[iS24{M}]
   = mu.1_l_float[iS22{M}, rS23{N}]
   / N;
mu_g_float[iS25{M}, bS26{1}]
   = broadcast( mu.2_l_float[iS24{M}], flags = {false, true} )
d_l_float[iS27{M}, iS28{N}]
   = h.7_l_float[iS18{M}, iS19{N}]
   - mu_g_float[iS25{M}, bS26{1}];
rstd.1_l_float[iS29{M}, iS30{N}]
   = d_l_float[iS27{M}, iS28{N}]
   * d_l_float[iS27{M}, iS28{N}];
rstd.2_l_float[iS31{M}, rS32{N}]
   = reduction( rstd.1_l_float[iS29{M}, iS30{N}], op = add, initial value = float(0), allreduce = false )
rstd.3_l_float[iS33{M}]
   = rstd.2_l_float[iS31{M}, rS32{N}]
   / N;
rstd.4_l_float[iS34{M}, bS35{1}]
   = broadcast( rstd.3_l_float[iS33{M}], flags = {false, true} )
rstd.5_l_float[iS36{M}, bS37{1}]
   = rstd.4_l_float[iS34{M}, bS35{1}]
   + double(1e-05);
rstd_g_float[iS38{M}, bS39{1}]
   = rsqrtf(rstd.5_l_float[iS36{M}, bS37{1}]);
y.1_l_float[iS40{M}, iS41{N}]
   = d_l_float[iS27{M}, iS28{N}]
   * rstd_g_float[iS38{M}, bS39{1}];
y.2_l_float[iS42{N}]
   = __bfloat2float(w_g___bfloat[iS4{N}]);
y.3_l_float[bS43{1}, iS44{N}]
   = broadcast( y.2_l_float[iS42{N}], flags = {true, false} )
y.4_l_float[iS45{M}, iS46{N}]
   = y.1_l_float[iS40{M}, iS41{N}]
   * y.3_l_float[bS43{1}, iS44{N}];
y.5_l_float[iS47{N}]
   = __bfloat2float(b_g___bfloat[iS5{N}]);
y.6_l_float[bS48{1}, iS49{N}]
   = broadcast( y.5_l_float[iS47{N}], flags = {true, false} )
y.7_l_float[iS50{M}, iS51{N}]
   = y.4_l_float[iS45{M}, iS46{N}]
   + y.6_l_float[bS48{1}, iS49{N}];
y_g___bfloat[iS52{M}, iS53{N}]
   = __float2bfloat(y.7_l_float[iS50{M}, iS51{N}]);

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
b_g___bfloat[iS5{N}]
  logical domain: (iS5{N})
  contiguity: t
  loop domain: (iS5{N})
keep.1_l_float[iS6{M}, iS7{N}]
  logical domain: (iS6{M}, iS7{N})
  contiguity: t t
  loop domain: (iS6{M}, iS7{N})
keep_g_bool[iS8{M}, iS9{N}]
  logical domain: (iS8{M}, iS9{N})
  contiguity: t t
  loop domain: (iS8{M}, iS9{N})
h.3_l_float[iS10{M}, iS11{N}]
  logical domain: (iS10{M}, iS11{N})
  contiguity: t t
  loop domain: (iS10{M}, iS11{N})
h.4_l_float[iS12{M}, iS13{N}]
  logical domain: (iS12{M}, iS13{N})
  contiguity: t t
  loop domain: (iS12{M}, iS13{N})
h.5_l_float[iS14{M}, iS15{N}]
  logical domain: (iS14{M}, iS15{N})
  contiguity: t t
  loop domain: (iS14{M}, iS15{N})
h.6_l_float[iS16{M}, iS17{N}]
  logical domain: (iS16{M}, iS17{N})
  contiguity: t t
  loop domain: (iS16{M}, iS17{N})
h.7_l_float[iS18{M}, iS19{N}]
  logical domain: (iS18{M}, iS19{N})
  contiguity: t t
  loop domain: (iS18{M}, iS19{N})
h_g___bfloat[iS20{M}, iS21{N}]
  logical domain: (iS20{M}, iS21{N})
  contiguity: t t
  loop domain: (iS20{M}, iS21{N})
mu.1_l_float[iS22{M}, rS23{N}]
  logical domain: (iS22{M}, rS23{N})
  contiguity: t n
  loop domain: (iS22{M}, rS23{N})
mu.2_l_float[iS24{M}]
  logical domain: (iS24{M})
  contiguity: t
  loop domain: (iS24{M})
mu_g_float[iS25{M}, bS26{1}]
  logical domain: (iS25{M}, bS26{1})
  contiguity: t n
  loop domain: (iS25{M}, bS26{1})
d_l_float[iS27{M}, iS28{N}]
  logical domain: (iS27{M}, iS28{N})
  contiguity: t t
  loop domain: (iS27{M}, iS28{N})
rstd.1_l_float[iS29{M}, iS30{N}]
  logical domain: (iS29{M}, iS30{N})
  contiguity: t t
  loop domain: (iS29{M}, iS30{N})
rstd.2_l_float[iS31{M}, rS32{N}]
  logical domain: (iS31{M}, rS32{N})
  contiguity: t n
  loop domain: (iS31{M}, rS32{N})
rstd.3_l_float[iS33{M}]
  logical domain: (iS33{M})
  contiguity: t
  loop domain: (iS33{M})
rstd.4_l_float[iS34{M}, bS35{1}]
  logical domain: (iS34{M}, bS35{1})
  contiguity: t n
  loop domain: (iS34{M}, bS35{1})
rstd.5_l_float[iS36{M}, bS37{1}]
  logical domain: (iS36{M}, bS37{1})
  contiguity: t n
  loop domain: (iS36{M}, bS37{1})
rstd_g_float[iS38{M}, bS39{1}]
  logical domain: (iS38{M}, bS39{1})
  contiguity: t n
  loop domain: (iS38{M}, bS39{1})
y.1_l_float[iS40{M}, iS41{N}]
  logical domain: (iS40{M}, iS41{N})
  contiguity: t t
  loop domain: (iS40{M}, iS41{N})
y.2_l_float[iS42{N}]
  logical domain: (iS42{N})
  contiguity: t
  loop domain: (iS42{N})
y.3_l_float[bS43{1}, iS44{N}]
  logical domain: (bS43{1}, iS44{N})
  contiguity: n t
  loop domain: (bS43{1}, iS44{N})
y.4_l_float[iS45{M}, iS46{N}]
  logical domain: (iS45{M}, iS46{N})
  contiguity: t t
  loop domain: (iS45{M}, iS46{N})
y.5_l_float[iS47{N}]
  logical domain: (iS47{N})
  contiguity: t
  loop domain: (iS47{N})
y.6_l_float[bS48{1}, iS49{N}]
  logical domain: (bS48{1}, iS49{N})
  contiguity: n t
  loop domain: (bS48{1}, iS49{N})
y.7_l_float[iS50{M}, iS51{N}]
  logical domain: (iS50{M}, iS51{N})
  contiguity: t t
  loop domain: (iS50{M}, iS51{N})
y_g___bfloat[iS52{M}, iS53{N}]
  logical domain: (iS52{M}, iS53{N})
  contiguity: t t
  loop domain: (iS52{M}, iS53{N})
} // %kernel
