Inputs:
  w_g_float[iS0{N}]
  g_g___bfloat[iS1{N}]
  m_g_float[iS2{N}]
  v_g_float[iS3{N}]
  rate: float
  decay: float
  correction1: float
  correction2: float
Outputs:
  w_next_g_float[iS20{N}] inplace(w)
  m_next_g_float[iS7{N}] inplace(m)
  v_next_g_float[iS11{N}] inplace(v)

%kernel {
m_next.1_l_float[iS4{N}]
   = double(0.9)
   * m_g_float[iS2{N}];
m_next.2_l_float[iS5{N}]
   = __bfloat2float(g_g___bfloat[iS1{N}]);
m_next.3_l_float[iS6{N}]
   = double(0.1)
   * m_next.2_l_float[iS5{N}];
m_next_g_float[iS7{N}]
   = m_next.1_l_float[iS4{N}]
   + m_next.3_l_float[iS6{N}];
v_next.1_l_float[iS8{N}]
   = double(0.999)
   * v_g_float[iS3{N}];
v_next.2_l_float[iS9{N}]
   = double(0.001)
   * m_next.2_l_float[iS5{N}];
v_next.3_l_float[iS10{N}]
   = v_next.2_l_float[iS9{N}]
   * m_next.2_l_float[iS5{N}];
v_next_g_float[iS11{N}]
   = v_next.1_l_float[iS8{N}]
   + v_next.3_l_float[iS10{N}];
update.1_l_float[iS12{N}]
   = m_next_g_float[iS7{N}]
   / correction1;
update.2_l_float[iS13{N}]
   = v_next_g_float[iS11{N}]
   / correction2;
update.3_l_float[iS14{N}]
   = sqrtf(update.2_l_float[iS13{N}]);
update.4_l_float[iS15{N}]
   = update.3_l_float[iS14{N}]
   + double(1e-08);
update_l_float[iS16{N}]
   = update.1_l_float[iS12{N}]
   / update.4_l_float[iS15{N}];
w_next.1_l_float[iS17{N}]
   = decay
   * w_g_float[iS0{N}];
w_next.2_l_float[iS18{N}]
   = update_l_float[iS16{N}]
   + w_next.1_l_float[iS17{N}];
w_next.3_l_float[iS19{N}]
   = rate
   * w_next.2_l_float[iS18{N}];
w_next_g_float[iS20{N}]
   = w_g_float[iS0{N}]
   - w_next.3_l_float[iS19{N}];

TransformPrinter :
w_g_float[iS0{N}]
  logical domain: (iS0{N})
  contiguity: t
  loop domain: (iS0{N})
g_g___bfloat[iS1{N}]
  logical domain: (iS1{N})
  contiguity: t
  loop domain: (iS1{N})
m_g_float[iS2{N}]
  logical domain: (iS2{N})
  contiguity: t
  loop domain: (iS2{N})
v_g_float[iS3{N}]
  logical domain: (iS3{N})
  contiguity: t
  loop domain: (iS3{N})
m_next.1_l_float[iS4{N}]
  logical domain: (iS4{N})
  contiguity: t
  loop domain: (iS4{N})
m_next.2_l_float[iS5{N}]
  logical domain: (iS5{N})
  contiguity: t
  loop domain: (iS5{N})
m_next.3_l_float[iS6{N}]
  logical domain: (iS6{N})
  contiguity: t
  loop domain: (iS6{N})
m_next_g_float[iS7{N}]
  logical domain: (iS7{N})
  contiguity: t
  loop domain: (iS7{N})
v_next.1_l_float[iS8{N}]
  logical domain: (iS8{N})
  contiguity: t
  loop domain: (iS8{N})
v_next.2_l_float[iS9{N}]
  logical domain: (iS9{N})
  contiguity: t
  loop domain: (iS9{N})
v_next.3_l_float[iS10{N}]
  logical domain: (iS10{N})
  contiguity: t
  loop domain: (iS10{N})
v_next_g_float[iS11{N}]
  logical domain: (iS11{N})
  contiguity: t
  loop domain: (iS11{N})
update.1_l_float[iS12{N}]
  logical domain: (iS12{N})
  contiguity: t
  loop domain: (iS12{N})
update.2_l_float[iS13{N}]
  logical domain: (iS13{N})
  contiguity: t
  loop domain: (iS13{N})
update.3_l_float[iS14{N}]
  logical domain: (iS14{N})
  contiguity: t
  loop domain: (iS14{N})
update.4_l_float[iS15{N}]
  logical domain: (iS15{N})
  contiguity: t
  loop domain: (iS15{N})
update_l_float[iS16{N}]
  logical domain: (iS16{N})
  contiguity: t
  loop domain: (iS16{N})
w_next.1_l_float[iS17{N}]
  logical domain: (iS17{N})
  contiguity: t
  loop domain: (iS17{N})
w_next.2_l_float[iS18{N}]
  logical domain: (iS18{N})
  contiguity: t
  loop domain: (iS18{N})
w_next.3_l_float[iS19{N}]
  logical domain: (iS19{N})
  contiguity: t
  loop domain: (iS19{N})
w_next_g_float[iS20{N}]
  logical domain: (iS20{N})
  contiguity: t
  loop domain: (iS20{N})
} // %kernel
