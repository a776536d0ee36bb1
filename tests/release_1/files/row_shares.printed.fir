Inputs:
  x_g_float[iS0{M}, iS1{N}]
  temperature: float
Outputs:
  shares_g_float[iS16{M}, iS17{N}]
  totals_g_float[rS18{M}, iS19{N}]

%kernel {
e.1_l_float[iS2{M}, rS3{N}]
   = reduction( x_g_float[iS0{M}, iS1{N}], op = max, initial value = float(-inf), allreduce = false )
e.2_l_float[iS4{M}, bS5{1}]
   = broadcast( e.1_l_float[iS2{M}, rS3{N}], flags = {false, true} )
e.3_l_float[iS6{M}, iS7{N}]
   = x_g_float[iS0{M}, iS1{N}]
   - e.2_l_float[iS4{M}, bS5{1}];
e.4_l_float[iS8{M}, iS9{N}]
   = e.3_l_float[iS6{M}, iS7{N}]
   / temperature;
e_l_float[iS10{M}, iS11{N}]
   = expf(e.4_l_float[iS8{M}, iS9{N}]);
shares.1_l_float[iS12{M}, rS13{N}]
   = reduction( e_l_float[iS10{M}, iS11{N}], op = add, initial value = float(0), allreduce = false )
shares.2_l_float[iS14{M}, bS15{1}]
   = broadcast( shares.1_l_float[iS12{M}, rS13{N}], flags = {false, true} )
shares_g_float[iS16{M}, iS17{N}]
   = e_l_float[iS10{M}, iS11{N}]
   / shares.2_l_float[iS14{M}, bS15{1}];
totals_g_float[rS18{M}, iS19{N}]
   = reduction( shares_g_float[iS16{M}, iS17{N}], op = add, initial value = float(0), allreduce = false )

TransformPrinter :
x_g_float[iS0{M}, iS1{N}]
  logical domain: (iS0{M}, iS1{N})
  contiguity: t t
  loop domain: (iS0{M}, iS1{N})
e.1_l_float[iS2{M}, rS3{N}]
  logical domain: (iS2{M}, rS3{N})
  contiguity: t n
  loop domain: (iS2{M}, rS3{N})
e.2_l_float[iS4{M}, bS5{1}]
  logical domain: (iS4{M}, bS5{1})
  contiguity: t n
  loop domain: (iS4{M}, bS5{1})
e.3_l_float[iS6{M}, iS7{N}]
  logical domain: (iS6{M}, iS7{N})
  contiguity: t t
  loop domain: (iS6{M}, iS7{N})
e.4_l_float[iS8{M}, iS9{N}]
  logical domain: (iS8{M}, iS9{N})
  contiguity: t t
  loop domain: (iS8{M}, iS9{N})
e_l_float[iS10{M}, iS11{N}]
  logical domain: (iS10{M}, iS11{N})
  contiguity: t t
  loop domain: (iS10{M}, iS11{N})
shares.1_l_float[iS12{M}, rS13{N}]
  logical domain: (iS12{M}, rS13{N})
  contiguity: t n
  loop domain: (iS12{M}, rS13{N})
shares.2_l_float[iS14{M}, bS15{1}]
  logical domain: (iS14{M}, bS15{1})
  contiguity: t n
  loop domain: (iS14{M}, bS15{1})
shares_g_float[iS16{M}, iS17{N}]
  logical domain: (iS16{M}, iS17{N})
  contiguity: t t
  loop domain: (iS16{M}, iS17{N})
totals_g_float[rS18{M}, iS19{N}]
  logical domain: (rS18{M}, iS19{N})
  contiguity: n t
  loop domain: (rS18{M}, iS19{N})
} // %kernel
