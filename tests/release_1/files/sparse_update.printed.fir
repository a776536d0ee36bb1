Inputs:
  table_g_float[iS0{V}, iS1{D}]
  rows_g_int64_t[iS2{K}]
  step_g_float[iS3{K}, iS4{D}]
  rate: float
Outputs:
  updated_g_float[iS13{K}, iS14{D}] inplace(table)

%kernel {
where_to.1_l_int64_t[iS5{K}, bS6{1}]
   = broadcast( rows_g_int64_t[iS2{K}], flags = {false, true} )
where_to_l_int64_t[iS7{K}, bS8{1 ex D}] = expand( where_to.1_l_int64_t[iS5{K}, bS6{1}] )
updated.1: float = -rate;
updated.2_l_float[iS9{K}, iS10{D}]
   = updated.1
   * step_g_float[iS3{K}, iS4{D}];
updated_g_float[iS13{K}, iS14{D}]
   = scatter(in = table_g_float[iS0{V}, iS1{D}], dim = 0, src = updated.2_l_float[iS9{K}, iS10{D}], idx = where_to_l_int64_t[iS7{K}, bS8{1 ex D}], accumulate = add )

TransformPrinter :
table_g_float[iS0{V}, iS1{D}]
  logical domain: (iS0{V}, iS1{D})
  contiguity: t t
  loop domain: (iS0{V}, iS1{D})
rows_g_int64_t[iS2{K}]
  logical domain: (iS2{K})
  contiguity: t
  loop domain: (iS2{K})
step_g_float[iS3{K}, iS4{D}]
  logical domain: (iS3{K}, iS4{D})
  contiguity: t t
  loop domain: (iS3{K}, iS4{D})
where_to.1_l_int64_t[iS5{K}, bS6{1}]
  logical domain: (iS5{K}, bS6{1})
  contiguity: t n
  loop domain: (iS5{K}, bS6{1})
where_to_l_int64_t[iS7{K}, bS8{1 ex D}]
  logical domain: (iS7{K}, bS8{1 ex D})
  contiguity: t n
  loop domain: (iS7{K}, bS8{1 ex D})
updated.2_l_float[iS9{K}, iS10{D}]
  logical domain: (iS9{K}, iS10{D})
  contiguity: t t
  loop domain: (iS9{K}, iS10{D})
updated_g_float[iS13{K}, iS14{D}]
  logical domain: (iS11{V}, iS12{D})
  contiguity: t t
  loop domain: (iS13{K}, iS14{D})
} // %kernel
