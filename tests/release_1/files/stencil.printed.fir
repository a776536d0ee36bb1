Inputs:
  u_g_float[iS0{H}, iS1{W}]
Outputs:
  next_g_float[iS34{( H - ( min(2, H) ) )}, iS35{( W - ( min(2, W) ) )}]

%kernel {
centre_l_float[iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf]
   = slice( u_g_float[iS0{H}, iS1{W}], { {( min(1, H) ), ( ( H + ( min(1, H) ) ) - ( min(2, H) ) ), 1} {( min(1, W) ), ( ( W + ( min(1, W) ) ) - ( min(2, W) ) ), 1} } )
around.1_l_float[iS7{( H - ( min(2, H) ) )}rf, iS9{( W - ( min(2, W) ) )}rf]
   = slice( u_g_float[iS0{H}, iS1{W}], { {0, ( H - ( min(2, H) ) ), 1} {( min(1, W) ), ( ( W + ( min(1, W) ) ) - ( min(2, W) ) ), 1} } )
around.2_l_float[iS11{( H - ( min(2, H) ) )}rf, iS13{( W - ( min(2, W) ) )}rf]
   = slice( u_g_float[iS0{H}, iS1{W}], { {( min(2, H) ), H, 1} {( min(1, W) ), ( ( W + ( min(1, W) ) ) - ( min(2, W) ) ), 1} } )
around.3_l_float[iS14{( H - ( min(2, H) ) )}, iS15{( W - ( min(2, W) ) )}]
   = around.1_l_float[iS7{( H - ( min(2, H) ) )}rf, iS9{( W - ( min(2, W) ) )}rf]
   + around.2_l_float[iS11{( H - ( min(2, H) ) )}rf, iS13{( W - ( min(2, W) ) )}rf];
around.4_l_float[iS17{( H - ( min(2, H) ) )}rf, iS19{( W - ( min(2, W) ) )}rf]
   = slice( u_g_float[iS0{H}, iS1{W}], { {( min(1, H) ), ( ( H + ( min(1, H) ) ) - ( min(2, H) ) ), 1} {0, ( W - ( min(2, W) ) ), 1} } )
around.5_l_float[iS20{( H - ( min(2, H) ) )}, iS21{( W - ( min(2, W) ) )}]
   = around.3_l_float[iS14{( H - ( min(2, H) ) )}, iS15{( W - ( min(2, W) ) )}]
   + around.4_l_float[iS17{( H - ( min(2, H) ) )}rf, iS19{( W - ( min(2, W) ) )}rf];
around.6_l_float[iS23{( H - ( min(2, H) ) )}rf, iS25{( W - ( min(2, W) ) )}rf]
   = slice( u_g_float[iS0{H}, iS1{W}], { {( min(1, H) ), ( ( H + ( min(1, H) ) ) - ( min(2, H) ) ), 1} {( min(2, W) ), W, 1} } )
around_l_float[iS26{( H - ( min(2, H) ) )}, iS27{( W - ( min(2, W) ) )}]
   = around.5_l_float[iS20{( H - ( min(2, H) ) )}, iS21{( W - ( min(2, W) ) )}]
   + around.6_l_float[iS23{( H - ( min(2, H) ) )}rf, iS25{( W - ( min(2, W) ) )}rf];
next.1_l_float[iS28{( H - ( min(2, H) ) )}, iS29{( W - ( min(2, W) ) )}]
   = double(4)
   * centre_l_float[iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf];
next.2_l_float[iS30{( H - ( min(2, H) ) )}, iS31{( W - ( min(2, W) ) )}]
   = around_l_float[iS26{( H - ( min(2, H) ) )}, iS27{( W - ( min(2, W) ) )}]
   - next.1_l_float[iS28{( H - ( min(2, H) ) )}, iS29{( W - ( min(2, W) ) )}];
next.3_l_float[iS32{( H - ( min(2, H) ) )}, iS33{( W - ( min(2, W) ) )}]
   = double(0.2)
   * next.2_l_float[iS30{( H - ( min(2, H) ) )}, iS31{( W - ( min(2, W) ) )}];
next_g_float[iS34{( H - ( min(2, H) ) )}, iS35{( W - ( min(2, W) ) )}]
   = centre_l_float[iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf]
   + next.3_l_float[iS32{( H - ( min(2, H) ) )}, iS33{( W - ( min(2, W) ) )}];

TransformPrinter :
u_g_float[iS0{H}, iS1{W}]
  logical domain: (iS0{H}, iS1{W})
  contiguity: t t
  loop domain: (iS0{H}, iS1{W})
centre_l_float[iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf]
  root domain: (iS2{H}rf, iS4{W}rf)
    Resize: iS2{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS3{( H - ( min(2, H) ) )}rf
    Resize: iS4{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS5{( W - ( min(2, W) ) )}rf
  logical domain: (iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf)
  contiguity: t t
    Resize: iS2{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS3{( H - ( min(2, H) ) )}rf
    Resize: iS4{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS5{( W - ( min(2, W) ) )}rf
  loop domain: (iS3{( H - ( min(2, H) ) )}rf, iS5{( W - ( min(2, W) ) )}rf)
around.1_l_float[iS7{( H - ( min(2, H) ) )}rf, iS9{( W - ( min(2, W) ) )}rf]
  root domain: (iS6{H}rf, iS8{W}rf)
    Resize: iS6{H}rf by 0 and ( -( min(2, H) ) ) -> iS7{( H - ( min(2, H) ) )}rf
    Resize: iS8{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS9{( W - ( min(2, W) ) )}rf
  logical domain: (iS7{( H - ( min(2, H) ) )}rf, iS9{( W - ( min(2, W) ) )}rf)
  contiguity: t t
    Resize: iS6{H}rf by 0 and ( -( min(2, H) ) ) -> iS7{( H - ( min(2, H) ) )}rf
    Resize: iS8{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS9{( W - ( min(2, W) ) )}rf
  loop domain: (iS7{( H - ( min(2, H) ) )}rf, iS9{( W - ( min(2, W) ) )}rf)
around.2_l_float[iS11{( H - ( min(2, H) ) )}rf, iS13{( W - ( min(2, W) ) )}rf]
  root domain: (iS10{H}rf, iS12{W}rf)
    Resize: iS10{H}rf by ( -( min(2, H) ) ) and 0 -> iS11{( H - ( min(2, H) ) )}rf
    Resize: iS12{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS13{( W - ( min(2, W) ) )}rf
  logical domain: (iS11{( H - ( min(2, H) ) )}rf, iS13{( W - ( min(2, W) ) )}rf)
  contiguity: t t
    Resize: iS10{H}rf by ( -( min(2, H) ) ) and 0 -> iS11{( H - ( min(2, H) ) )}rf
    Resize: iS12{W}rf by ( -( min(1, W) ) ) and ( ( min(1, W) ) - ( min(2, W) ) ) -> iS13{( W - ( min(2, W) ) )}rf
  loop domain: (iS11{( H - ( min(2, H) ) )}rf, iS13{( W - ( min(2, W) ) )}rf)
around.3_l_float[iS14{( H - ( min(2, H) ) )}, iS15{( W - ( min(2, W) ) )}]
  logical domain: (iS14{( H - ( min(2, H) ) )}, iS15{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS14{( H - ( min(2, H) ) )}, iS15{( W - ( min(2, W) ) )})
around.4_l_float[iS17{( H - ( min(2, H) ) )}rf, iS19{( W - ( min(2, W) ) )}rf]
  root domain: (iS16{H}rf, iS18{W}rf)
    Resize: iS16{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS17{( H - ( min(2, H) ) )}rf
    Resize: iS18{W}rf by 0 and ( -( min(2, W) ) ) -> iS19{( W - ( min(2, W) ) )}rf
  logical domain: (iS17{( H - ( min(2, H) ) )}rf, iS19{( W - ( min(2, W) ) )}rf)
  contiguity: t t
    Resize: iS16{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS17{( H - ( min(2, H) ) )}rf
    Resize: iS18{W}rf by 0 and ( -( min(2, W) ) ) -> iS19{( W - ( min(2, W) ) )}rf
  loop domain: (iS17{( H - ( min(2, H) ) )}rf, iS19{( W - ( min(2, W) ) )}rf)
around.5_l_float[iS20{( H - ( min(2, H) ) )}, iS21{( W - ( min(2, W) ) )}]
  logical domain: (iS20{( H - ( min(2, H) ) )}, iS21{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS20{( H - ( min(2, H) ) )}, iS21{( W - ( min(2, W) ) )})
around.6_l_float[iS23{( H - ( min(2, H) ) )}rf, iS25{( W - ( min(2, W) ) )}rf]
  root domain: (iS22{H}rf, iS24{W}rf)
    Resize: iS22{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS23{( H - ( min(2, H) ) )}rf
    Resize: iS24{W}rf by ( -( min(2, W) ) ) and 0 -> iS25{( W - ( min(2, W) ) )}rf
  logical domain: (iS23{( H - ( min(2, H) ) )}rf, iS25{( W - ( min(2, W) ) )}rf)
  contiguity: t t
    Resize: iS22{H}rf by ( -( min(1, H) ) ) and ( ( min(1, H) ) - ( min(2, H) ) ) -> iS23{( H - ( min(2, H) ) )}rf
    Resize: iS24{W}rf by ( -( min(2, W) ) ) and 0 -> iS25{( W - ( min(2, W) ) )}rf
  loop domain: (iS23{( H - ( min(2, H) ) )}rf, iS25{( W - ( min(2, W) ) )}rf)
around_l_float[iS26{( H - ( min(2, H) ) )}, iS27{( W - ( min(2, W) ) )}]
  logical domain: (iS26{( H - ( min(2, H) ) )}, iS27{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS26{( H - ( min(2, H) ) )}, iS27{( W - ( min(2, W) ) )})
next.1_l_float[iS28{( H - ( min(2, H) ) )}, iS29{( W - ( min(2, W) ) )}]
  logical domain: (iS28{( H - ( min(2, H) ) )}, iS29{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS28{( H - ( min(2, H) ) )}, iS29{( W - ( min(2, W) ) )})
next.2_l_float[iS30{( H - ( min(2, H) ) )}, iS31{( W - ( min(2, W) ) )}]
  logical domain: (iS30{( H - ( min(2, H) ) )}, iS31{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS30{( H - ( min(2, H) ) )}, iS31{( W - ( min(2, W) ) )})
next.3_l_float[iS32{( H - ( min(2, H) ) )}, iS33{( W - ( min(2, W) ) )}]
  logical domain: (iS32{( H - ( min(2, H) ) )}, iS33{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS32{( H - ( min(2, H) ) )}, iS33{( W - ( min(2, W) ) )})
next_g_float[iS34{( H - ( min(2, H) ) )}, iS35{( W - ( min(2, W) ) )}]
  logical domain: (iS34{( H - ( min(2, H) ) )}, iS35{( W - ( min(2, W) ) )})
  contiguity: t t
  loop domain: (iS34{( H - ( min(2, H) ) )}, iS35{( W - ( min(2, W) ) )})
} // %kernel
