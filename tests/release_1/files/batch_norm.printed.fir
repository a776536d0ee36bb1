Inputs:
  x_g___half[iS0{N}, iS1{H}, iS2{W}, iS3{C}]
  w_g_float[iS4{C}]
  b_g_float[iS5{C}]
Outputs:
  y_g___half[iS62{N}, iS63{H}, iS64{W}, iS65{C}]
  mu_g_float[iS14{C}]
  variance_g_float[iS27{C}]

%kernel {
mu.1_l_float[iS6{N}, iS7{H}, iS8{W}, iS9{C}]
   = __half2float(x_g___half[iS0{N}, iS1{H}, iS2{W}, iS3{C}]);
mu.2_l_float[rS10{N}, rS11{H}, rS12{W}, iS13{C}]
   = reduction( mu.1_l_float[iS6{N}, iS7{H}, iS8{W}, iS9{C}], op = add, initial value = float(0), allreduce = false )
mu_g_float[iS14{C}]
   = mu.2_l_float[rS10{N}, rS11{H}, rS12{W}, iS13{C}]
   / ( ( H * N ) * W );
variance.1_l_float[rS15{N}, rS16{H}, rS17{W}, iS18{C}](Avg),
variance.2_l_float[rS19{N}, rS20{H}, rS21{W}, iS22{C}](Var),
variance.3_l_nvfuser_index_t[rS23{N}, rS24{H}, rS25{W}, iS26{C}](Count)
 = Welford ( mu.1_l_float[iS6{N}, iS7{H}, iS8{W}, iS9{C}](Avg),
  allreduce = false )
variance_g_float[iS27{C}]
   = variance.2_l_float[rS19{N}, rS20{H}, rS21{W}, iS22{C}]
   / ( ( H * N ) * W );
y.1_l_float[bS28{1}, bS29{1}, bS30{1}, iS31{C}]
   = broadcast( mu_g_float[iS14{C}], flags = {true, true, true, false} )
y.2_l_float[iS32{N}, iS33{H}, iS34{W}, iS35{C}]
   = mu.1_l_float[iS6{N}, iS7{H}, iS8{W}, iS9{C}]
   - y.1_l_float[bS28{1}, bS29{1}, bS30{1}, iS31{C}];
y.3_l_float[iS36{C}]
   = variance_g_float[iS27{C}]
   + double(1e-05);
y.4_l_float[iS37{C}]
   = rsqrtf(y.3_l_float[iS36{C}]);
y.5_l_float[bS38{1}, bS39{1}, bS40{1}, iS41{C}]
   = broadcast( y.4_l_float[iS37{C}], flags = {true, true, true, false} )
y.6_l_float[iS42{N}, iS43{H}, iS44{W}, iS45{C}]
   = y.2_l_float[iS32{N}, iS33{H}, iS34{W}, iS35{C}]
   * y.5_l_float[bS38{1}, bS39{1}, bS40{1}, iS41{C}];
y.7_l_float[bS46{1}, bS47{1}, bS48{1}, iS49{C}]
   = broadcast( w_g_float[iS4{C}], flags = {true, true, true, false} )
y.8_l_float[iS50{N}, iS51{H}, iS52{W}, iS53{C}]
   = y.6_l_float[iS42{N}, iS43{H}, iS44{W}, iS45{C}]
   * y.7_l_float[bS46{1}, bS47{1}, bS48{1}, iS49{C}];
y.9_l_float[bS54{1}, bS55{1}, bS56{1}, iS57{C}]
   = broadcast( b_g_float[iS5{C}], flags = {true, true, true, false} )
y.10_l_float[iS58{N}, iS59{H}, iS60{W}, iS61{C}]
   = y.8_l_float[iS50{N}, iS51{H}, iS52{W}, iS53{C}]
   + y.9_l_float[bS54{1}, bS55{1}, bS56{1}, iS57{C}];
y_g___half[iS62{N}, iS63{H}, iS64{W}, iS65{C}]
   = __float2half(y.10_l_float[iS58{N}, iS59{H}, iS60{W}, iS61{C}]);

TransformPrinter :
x_g___half[iS0{N}, iS1{H}, iS2{W}, iS3{C}]
  logical domain: (iS0{N}, iS1{H}, iS2{W}, iS3{C})
  contiguity: t t t t
  loop domain: (iS0{N}, iS1{H}, iS2{W}, iS3{C})
w_g_float[iS4{C}]
  logical domain: (iS4{C})
  contiguity: t
  loop domain: (iS4{C})
b_g_float[iS5{C}]
  logical domain: (iS5{C})
  contiguity: t
  loop domain: (iS5{C})
mu.1_l_float[iS6{N}, iS7{H}, iS8{W}, iS9{C}]
  logical domain: (iS6{N}, iS7{H}, iS8{W}, iS9{C})
  contiguity: t t t t
  loop domain: (iS6{N}, iS7{H}, iS8{W}, iS9{C})
mu.2_l_float[rS10{N}, rS11{H}, rS12{W}, iS13{C}]
  logical domain: (rS10{N}, rS11{H}, rS12{W}, iS13{C})
  contiguity: n n n t
  loop domain: (rS10{N}, rS11{H}, rS12{W}, iS13{C})
mu_g_float[iS14{C}]
  logical domain: (iS14{C})
  contiguity: t
  loop domain: (iS14{C})
variance.1_l_float[rS15{N}, rS16{H}, rS17{W}, iS18{C}]
  logical domain: (rS15{N}, rS16{H}, rS17{W}, iS18{C})
  contiguity: n n n t
  loop domain: (rS15{N}, rS16{H}, rS17{W}, iS18{C})
variance.2_l_float[rS19{N}, rS20{H}, rS21{W}, iS22{C}]
  logical domain: (rS19{N}, rS20{H}, rS21{W}, iS22{C})
  contiguity: n n n t
  loop domain: (rS19{N}, rS20{H}, rS21{W}, iS22{C})
variance.3_l_nvfuser_index_t[rS23{N}, rS24{H}, rS25{W}, iS26{C}]
  logical domain: (rS23{N}, rS24{H}, rS25{W}, iS26{C})
  contiguity: n n n t
  loop domain: (rS23{N}, rS24{H}, rS25{W}, iS26{C})
variance_g_float[iS27{C}]
  logical domain: (iS27{C})
  contiguity: t
  loop domain: (iS27{C})
y.1_l_float[bS28{1}, bS29{1}, bS30{1}, iS31{C}]
  logical domain: (bS28{1}, bS29{1}, bS30{1}, iS31{C})
  contiguity: n n n t
  loop domain: (bS28{1}, bS29{1}, bS30{1}, iS31{C})
y.2_l_float[iS32{N}, iS33{H}, iS34{W}, iS35{C}]
  logical domain: (iS32{N}, iS33{H}, iS34{W}, iS35{C})
  contiguity: t t t t
  loop domain: (iS32{N}, iS33{H}, iS34{W}, iS35{C})
y.3_l_float[iS36{C}]
  logical domain: (iS36{C})
  contiguity: t
  loop domain: (iS36{C})
y.4_l_float[iS37{C}]
  logical domain: (iS37{C})
  contiguity: t
  loop domain: (iS37{C})
y.5_l_float[bS38{1}, bS39{1}, bS40{1}, iS41{C}]
  logical domain: (bS38{1}, bS39{1}, bS40{1}, iS41{C})
  contiguity: n n n t
  loop domain: (bS38{1}, bS39{1}, bS40{1}, iS41{C})
y.6_l_float[iS42{N}, iS43{H}, iS44{W}, iS45{C}]
  logical domain: (iS42{N}, iS43{H}, iS44{W}, iS45{C})
  contiguity: t t t t
  loop domain: (iS42{N}, iS43{H}, iS44{W}, iS45{C})
y.7_l_float[bS46{1}, bS47{1}, bS48{1}, iS49{C}]
  logical domain: (bS46{1}, bS47{1}, bS48{1}, iS49{C})
  contiguity: n n n t
  loop domain: (bS46{1}, bS47{1}, bS48{1}, iS49{C})
y.8_l_float[iS50{N}, iS51{H}, iS52{W}, iS53{C}]
  logical domain: (iS50{N}, iS51{H}, iS52{W}, iS53{C})
  contiguity: t t t t
  loop domain: (iS50{N}, iS51{H}, iS52{W}, iS53{C})
y.9_l_float[bS54{1}, bS55{1}, bS56{1}, iS57{C}]
  logical domain: (bS54{1}, bS55{1}, bS56{1}, iS57{C})
  contiguity: n n n t
  loop domain: (bS54{1}, bS55{1}, bS56{1}, iS57{C})
y.10_l_float[iS58{N}, iS59{H}, iS60{W}, iS61{C}]
  logical domain: (iS58{N}, iS59{H}, iS60{W}, iS61{C})
  contiguity: t t t t
  loop domain: (iS58{N}, iS59{H}, iS60{W}, iS61{C})
y_g___half[iS62{N}, iS63{H}, iS64{W}, iS65{C}]
  logical domain: (iS62{N}, iS63{H}, iS64{W}, iS65{C})
  contiguity: t t t t
  loop domain: (iS62{N}, iS63{H}, iS64{W}, iS65{C})
} // %kernel
