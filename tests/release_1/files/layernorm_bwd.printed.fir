Inputs:
  dy_g___bfloat[iS0{M}, iS1{N}]
  x_g___bfloat[iS2{M}, iS3{N}]
  mu_g_float[iS4{M}, bS5{1}]
  rstd_g_float[iS6{M}, bS7{1}]
  w_g___bfloat[iS8{N}]
Outputs:
  dx_g___bfloat[iS42{M}, iS43{N}]
  dw_g___bfloat[iS48{N}]
  db_g___bfloat[iS51{N}]

%kernel {
n.1_l_float[iS9{M}, iS10{N}]
   = __bfloat2float(x_g___bfloat[iS2{M}, iS3{N}]);
n.2_l_float[iS11{M}, iS12{N}]
   = n.1_l_float[iS9{M}, iS10{N}]
   - mu_g_float[iS4{M}, bS5{1}];
n_l_float[iS13{M}, iS14{N}]
   = n.2_l_float[iS11{M}, iS12{N}]
   * rstd_g_float[iS6{M}, bS7{1}];
g.1_l_float[iS15{M}, iS16{N}]
   = __bfloat2float(dy_g___bfloat[iS0{M}, iS1{N}]);
g.2_l_float[iS17{N}]
   = __bfloat2float(w_g___bfloat[iS8{N}]);
g.3_l_float[bS18{1}, iS19{N}]
   = broadcast( g.2_l_float[iS17{N}], flags = {true, false} )
g_l_float[iS20{M}, iS21{N}]
   = g.1_l_float[iS15{M}, iS16{N}]
   * g.3_l_float[bS18{1}, iS19{N}];
dx.1_l_float[iS22{M}, rS23{N}]
   = reduction( g_l_float[iS20{M}, iS21{N}], op = add, initial value = float(0), allreduce = false )
dx.2_l_float[iS24{M}]
   = dx.1_l_float[iS22{M}, rS23{N}]
   / N;
dx.3_l_float[iS25{M}, bS26{1}]
   = broadcast( dx.2_l_float[iS24{M}], flags = {false, true} )
dx.4_l_float[iS27{M}, iS28{N}]
   = g_l_float[iS20{M}, iS21{N}]
   - dx.3_l_float[iS25{M}, bS26{1}];
dx.5_l_float[iS29{M}, iS30{N}]
   = g_l_float[iS20{M}, iS21{N}]
   * n_l_float[iS13{M}, iS14{N}];
dx.6_l_float[iS31{M}, rS32{N}]
   = reduction( dx.5_l_float[iS29{M}, iS30{N}], op = add, initial value = float(0), allreduce = false )
dx.7_l_float[iS33{M}]
   = dx.6_l_float[iS31{M}, rS32{N}]
   / N;
dx.8_l_float[iS34{M}, bS35{1}]
   = broadcast( dx.7_l_float[iS33{M}], flags = {false, true} )
dx.9_l_float[iS36{M}, iS37{N}]
   = n_l_float[iS13{M}, iS14{N}]
   * dx.8_l_float[iS34{M}, bS35{1}];
dx.10_l_float[iS38{M}, iS39{N}]
   = dx.4_l_float[iS27{M}, iS28{N}]
   - dx.9_l_float[iS36{M}, iS37{N}];
dx.11_l_float[iS40{M}, iS41{N}]
   = rstd_g_float[iS6{M}, bS7{1}]
   * dx.10_l_float[iS38{M}, iS39{N}];
dx_g___bfloat[iS42{M}, iS43{N}]
   = __float2bfloat(dx.11_l_float[iS40{M}, iS41{N}]);
dw.1_l_float[iS44{M}, iS45{N}]
   = g.1_l_float[iS15{M}, iS16{N}]
   * n_l_float[iS13{M}, iS14{N}];
dw.2_l_float[rS46{M}, iS47{N}]
   = reduction( dw.1_l_float[iS44{M}, iS45{N}], op = add, initial value = float(0), allreduce = false )
dw_g___bfloat[iS48{N}]
   = __float2bfloat(dw.2_l_float[rS46{M}, iS47{N}]);
db.1_l_float[rS49{M}, iS50{N}]
   = reduction( g.1_l_float[iS15{M}, iS16{N}], op = add, initial value = float(0), allreduce = false )
db_g___bfloat[iS51{N}]
   = __float2bfloat(db.1_l_float[rS49{M}, iS50{N}]);

TransformPrinter :
dy_g___bfloat[iS0{M}, iS1{N}]
  logical domain: (iS0{M}, iS1{N})
  contiguity: t t
  loop domain: (iS0{M}, iS1{N})
x_g___bfloat[iS2{M}, iS3{N}]
  logical domain: (iS2{M}, iS3{N})
  contiguity: t t
  loop domain: (iS2{M}, iS3{N})
mu_g_float[iS4{M}, bS5{1}]
  logical domain: (iS4{M}, bS5{1})
  contiguity: t n
  loop domain: (iS4{M}, bS5{1})
rstd_g_float[iS6{M}, bS7{1}]
  logical domain: (iS6{M}, bS7{1})
  contiguity: t n
  loop domain: (iS6{M}, bS7{1})
w_g___bfloat[iS8{N}]
  logical domain: (iS8{N})
  contiguity: t
  loop domain: (iS8{N})
n.1_l_float[iS9{M}, iS10{N}]
  logical domain: (iS9{M}, iS10{N})
  contiguity: t t
  loop domain: (iS9{M}, iS10{N})
n.2_l_float[iS11{M}, iS12{N}]
  logical domain: (iS11{M}, iS12{N})
  contiguity: t t
  loop domain: (iS11{M}, iS12{N})
n_l_float[iS13{M}, iS14{N}]
  logical domain: (iS13{M}, iS14{N})
  contiguity: t t
  loop domain: (iS13{M}, iS14{N})
g.1_l_float[iS15{M}, iS16{N}]
  logical domain: (iS15{M}, iS16{N})
  contiguity: t t
  loop domain: (iS15{M}, iS16{N})
g.2_l_float[iS17{N}]
  logical domain: (iS17{N})
  contiguity: t
  loop domain: (iS17{N})
g.3_l_float[bS18{1}, iS19{N}]
  logical domain: (bS18{1}, iS19{N})
  contiguity: n t
  loop domain: (bS18{1}, iS19{N})
g_l_float[iS20{M}, iS21{N}]
  logical domain: (iS20{M}, iS21{N})
  contiguity: t t
  loop domain: (iS20{M}, iS21{N})
dx.1_l_float[iS22{M}, rS23{N}]
  logical domain: (iS22{M}, rS23{N})
  contiguity: t n
  loop domain: (iS22{M}, rS23{N})
dx.2_l_float[iS24{M}]
  logical domain: (iS24{M})
  contiguity: t
  loop domain: (iS24{M})
dx.3_l_float[iS25{M}, bS26{1}]
  logical domain: (iS25{M}, bS26{1})
  contiguity: t n
  loop domain: (iS25{M}, bS26{1})
dx.4_l_float[iS27{M}, iS28{N}]
  logical domain: (iS27{M}, iS28{N})
  contiguity: t t
  loop domain: (iS27{M}, iS28{N})
dx.5_l_float[iS29{M}, iS30{N}]
  logical domain: (iS29{M}, iS30{N})
  contiguity: t t
  loop domain: (iS29{M}, iS30{N})
dx.6_l_float[iS31{M}, rS32{N}]
  logical domain: (iS31{M}, rS32{N})
  contiguity: t n
  loop domain: (iS31{M}, rS32{N})
dx.7_l_float[iS33{M}]
  logical domain: (iS33{M})
  contiguity: t
  loop domain: (iS33{M})
dx.8_l_float[iS34{M}, bS35{1}]
  logical domain: (iS34{M}, bS35{1})
  contiguity: t n
  loop domain: (iS34{M}, bS35{1})
dx.9_l_float[iS36{M}, iS37{N}]
  logical domain: (iS36{M}, iS37{N})
  contiguity: t t
  loop domain: (iS36{M}, iS37{N})
dx.10_l_float[iS38{M}, iS39{N}]
  logical domain: (iS38{M}, iS39{N})
  contiguity: t t
  loop domain: (iS38{M}, iS39{N})
dx.11_l_float[iS40{M}, iS41{N}]
  logical domain: (iS40{M}, iS41{N})
  contiguity: t t
  loop domain: (iS40{M}, iS41{N})
dx_g___bfloat[iS42{M}, iS43{N}]
  logical domain: (iS42{M}, iS43{N})
  contiguity: t t
  loop domain: (iS42{M}, iS43{N})
dw.1_l_float[iS44{M}, iS45{N}]
  logical domain: (iS44{M}, iS45{N})
  contiguity: t t
  loop domain: (iS44{M}, iS45{N})
dw.2_l_float[rS46{M}, iS47{N}]
  logical domain: (rS46{M}, iS47{N})
  contiguity: n t
  loop domain: (rS46{M}, iS47{N})
dw_g___bfloat[iS48{N}]
  logical domain: (iS48{N})
  contiguity: t
  loop domain: (iS48{N})
db.1_l_float[rS49{M}, iS50{N}]
  logical domain: (rS49{M}, iS50{N})
  contiguity: n t
  loop domain: (rS49{M}, iS50{N})
db_g___bfloat[iS51{N}]
  logical domain: (iS51{N})
  contiguity: t
  loop domain: (iS51{N})
} // %kernel
