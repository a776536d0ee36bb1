Inputs:
  q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}]
  k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}]
  v_g___bfloat[iS6{T}, iS7{G}, iS8{( D * 2 )}]
  angles_g_float[iS9{P}, iS10{( D * 2 )}]
  position_g_int64_t[iS11{T}]
  slot_g_int64_t[iS12{T}]
  k_cache_g___bfloat[iS13{S}, iS14{G}, iS15{( D * 2 )}]
  v_cache_g___bfloat[iS16{S}, iS17{G}, iS18{( D * 2 )}]
Outputs:
  q_rotated_g___bfloat[iS91{T}, iS92{H}, iS93{( D * 2 )}]
  k_stored_g___bfloat[iS167{T}, iS168{G}, iS169{( D * 2 )}] inplace(k_cache)
  v_stored_g___bfloat[iS176{T}, iS177{G}, iS178{( D * 2 )}] inplace(v_cache)

%kernel {
row_l_float[iS19{T}, iS20{( D * 2 )}]
   = take( angles_g_float[iS9{P}, iS10{( D * 2 )}], dim = 0, position_g_int64_t[iS11{T}] )
c.1_l_float[iS21{T}, iS23{D}rf]
   = slice( row_l_float[iS19{T}, iS20{( D * 2 )}], { {0, T, 1} {0, D, 1} } )
c_l_float[iS24{T}, bS25{1}, iS26{D}]
   = broadcast( c.1_l_float[iS21{T}, iS23{D}rf], flags = {false, true, false} )
s.1_l_float[iS27{T}, iS29{D}rf]
   = slice( row_l_float[iS19{T}, iS20{( D * 2 )}], { {0, T, 1} {D, ( D * 2 ), 1} } )
s_l_float[iS30{T}, bS31{1}, iS32{D}]
   = broadcast( s.1_l_float[iS27{T}, iS29{D}rf], flags = {false, true, false} )
q_rotated.1_l___bfloat[iS33{T}, iS34{H}, iS36{D}rf]
   = slice( q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}], { {0, T, 1} {0, H, 1} {0, D, 1} } )
q_rotated.2_l_float[iS37{T}, iS38{H}, iS39{D}]
   = __bfloat2float(q_rotated.1_l___bfloat[iS33{T}, iS34{H}, iS36{D}rf]);
q_rotated.3_l_float[iS40{T}, iS41{H}, iS42{D}]
   = q_rotated.2_l_float[iS37{T}, iS38{H}, iS39{D}]
   * c_l_float[iS24{T}, bS25{1}, iS26{D}];
q_rotated.4_l___bfloat[iS43{T}, iS44{H}, iS46{D}rf]
   = slice( q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}], { {0, T, 1} {0, H, 1} {D, ( D * 2 ), 1} } )
q_rotated.5_l_float[iS47{T}, iS48{H}, iS49{D}]
   = __bfloat2float(q_rotated.4_l___bfloat[iS43{T}, iS44{H}, iS46{D}rf]);
q_rotated.6_l_float[iS50{T}, iS51{H}, iS52{D}]
   = q_rotated.5_l_float[iS47{T}, iS48{H}, iS49{D}]
   * s_l_float[iS30{T}, bS31{1}, iS32{D}];
q_rotated.7_l_float[iS53{T}, iS54{H}, iS55{D}]
   = q_rotated.3_l_float[iS40{T}, iS41{H}, iS42{D}]
   - q_rotated.6_l_float[iS50{T}, iS51{H}, iS52{D}];
q_rotated.8_l___bfloat[iS56{T}, iS57{H}, iS59{D}rf]
   = slice( q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}], { {0, T, 1} {0, H, 1} {D, ( D * 2 ), 1} } )
q_rotated.9_l_float[iS60{T}, iS61{H}, iS62{D}]
   = __bfloat2float(q_rotated.8_l___bfloat[iS56{T}, iS57{H}, iS59{D}rf]);
q_rotated.10_l_float[iS63{T}, iS64{H}, iS65{D}]
   = q_rotated.9_l_float[iS60{T}, iS61{H}, iS62{D}]
   * c_l_float[iS24{T}, bS25{1}, iS26{D}];
q_rotated.11_l___bfloat[iS66{T}, iS67{H}, iS69{D}rf]
   = slice( q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}], { {0, T, 1} {0, H, 1} {0, D, 1} } )
q_rotated.12_l_float[iS70{T}, iS71{H}, iS72{D}]
   = __bfloat2float(q_rotated.11_l___bfloat[iS66{T}, iS67{H}, iS69{D}rf]);
q_rotated.13_l_float[iS73{T}, iS74{H}, iS75{D}]
   = q_rotated.12_l_float[iS70{T}, iS71{H}, iS72{D}]
   * s_l_float[iS30{T}, bS31{1}, iS32{D}];
q_rotated.14_l_float[iS76{T}, iS77{H}, iS78{D}]
   = q_rotated.10_l_float[iS63{T}, iS64{H}, iS65{D}]
   + q_rotated.13_l_float[iS73{T}, iS74{H}, iS75{D}];
q_rotated.15_l_float[iS79{T}, iS80{H}, iS82{( D * 2 )}rf]
   = pad( q_rotated.7_l_float[iS53{T}, iS54{H}, iS55{D}], {0, 0, 0, 0, 0, D} )
q_rotated.16_l_float[iS83{T}, iS84{H}, iS86{( D * 2 )}rf]
   = pad( q_rotated.14_l_float[iS76{T}, iS77{H}, iS78{D}], {0, 0, 0, 0, D, 0} )
q_rotated.17_l_float[iS87{T}, iS88{H}, iS90{( D * 2 )}]
   = cat( q_rotated.15_l_float[iS79{T}, iS80{H}, iS82{( D * 2 )}rf], q_rotated.16_l_float[iS83{T}, iS84{H}, iS86{( D * 2 )}rf], 2 )
q_rotated_g___bfloat[iS91{T}, iS92{H}, iS93{( D * 2 )}]
   = __float2bfloat(q_rotated.17_l_float[iS87{T}, iS88{H}, iS90{( D * 2 )}]);
k_rotated.1_l___bfloat[iS94{T}, iS95{G}, iS97{D}rf]
   = slice( k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}], { {0, T, 1} {0, G, 1} {0, D, 1} } )
k_rotated.2_l_float[iS98{T}, iS99{G}, iS100{D}]
   = __bfloat2float(k_rotated.1_l___bfloat[iS94{T}, iS95{G}, iS97{D}rf]);
k_rotated.3_l_float[iS101{T}, iS102{G}, iS103{D}]
   = k_rotated.2_l_float[iS98{T}, iS99{G}, iS100{D}]
   * c_l_float[iS24{T}, bS25{1}, iS26{D}];
k_rotated.4_l___bfloat[iS104{T}, iS105{G}, iS107{D}rf]
   = slice( k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}], { {0, T, 1} {0, G, 1} {D, ( D * 2 ), 1} } )
k_rotated.5_l_float[iS108{T}, iS109{G}, iS110{D}]
   = __bfloat2float(k_rotated.4_l___bfloat[iS104{T}, iS105{G}, iS107{D}rf]);
k_rotated.6_l_float[iS111{T}, iS112{G}, iS113{D}]
   = k_rotated.5_l_float[iS108{T}, iS109{G}, iS110{D}]
   * s_l_float[iS30{T}, bS31{1}, iS32{D}];
k_rotated.7_l_float[iS114{T}, iS115{G}, iS116{D}]
   = k_rotated.3_l_float[iS101{T}, iS102{G}, iS103{D}]
   - k_rotated.6_l_float[iS111{T}, iS112{G}, iS113{D}];
k_rotated.8_l___bfloat[iS117{T}, iS118{G}, iS120{D}rf]
   = slice( k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}], { {0, T, 1} {0, G, 1} {D, ( D * 2 ), 1} } )
k_rotated.9_l_float[iS121{T}, iS122{G}, iS123{D}]
   = __bfloat2float(k_rotated.8_l___bfloat[iS117{T}, iS118{G}, iS120{D}rf]);
k_rotated.10_l_float[iS124{T}, iS125{G}, iS126{D}]
   = k_rotated.9_l_float[iS121{T}, iS122{G}, iS123{D}]
   * c_l_float[iS24{T}, bS25{1}, iS26{D}];
k_rotated.11_l___bfloat[iS127{T}, iS128{G}, iS130{D}rf]
   = slice( k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}], { {0, T, 1} {0, G, 1} {0, D, 1} } )
k_rotated.12_l_float[iS131{T}, iS132{G}, iS133{D}]
   = __bfloat2float(k_rotated.11_l___bfloat[iS127{T}, iS128{G}, iS130{D}rf]);
k_rotated.13_l_float[iS134{T}, iS135{G}, iS136{D}]
   = k_rotated.12_l_float[iS131{T}, iS132{G}, iS133{D}]
   * s_l_float[iS30{T}, bS31{1}, iS32{D}];
k_rotated.14_l_float[iS137{T}, iS138{G}, iS139{D}]
   = k_rotated.10_l_float[iS124{T}, iS125{G}, iS126{D}]
   + k_rotated.13_l_float[iS134{T}, iS135{G}, iS136{D}];
k_rotated.15_l_float[iS140{T}, iS141{G}, iS143{( D * 2 )}rf]
   = pad( k_rotated.7_l_float[iS114{T}, iS115{G}, iS116{D}], {0, 0, 0, 0, 0, D} )
k_rotated.16_l_float[iS144{T}, iS145{G}, iS147{( D * 2 )}rf]
   = pad( k_rotated.14_l_float[iS137{T}, iS138{G}, iS139{D}], {0, 0, 0, 0, D, 0} )
k_rotated_l_float[iS148{T}, iS149{G}, iS151{( D * 2 )}]
   = cat( k_rotated.15_l_float[iS140{T}, iS141{G}, iS143{( D * 2 )}rf], k_rotated.16_l_float[iS144{T}, iS145{G}, iS147{( D * 2 )}rf], 2 )
at.1_l_int64_t[iS152{T}, bS153{1}, bS154{1}]
   = broadcast( slot_g_int64_t[iS12{T}], flags = {false, true, true} )
at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}] = expand( at.1_l_int64_t[iS152{T}, bS153{1}, bS154{1}] )
k_stored.1_l___bfloat[iS158{T}, iS159{G}, iS160{( D * 2 )}]
   = __float2bfloat(k_rotated_l_float[iS148{T}, iS149{G}, iS151{( D * 2 )}]);
k_stored.2_l_bool[iS161{T}, bS162{1 ex G}, bS163{1 ex ( D * 2 )}]
   = at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}]
   >= 0;
k_stored_g___bfloat[iS167{T}, iS168{G}, iS169{( D * 2 )}]
   = scatter(in = k_cache_g___bfloat[iS13{S}, iS14{G}, iS15{( D * 2 )}], dim = 0, src = k_stored.1_l___bfloat[iS158{T}, iS159{G}, iS160{( D * 2 )}], idx = at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}], mask = k_stored.2_l_bool[iS161{T}, bS162{1 ex G}, bS163{1 ex ( D * 2 )}] )
v_stored.1_l_bool[iS170{T}, bS171{1 ex G}, bS172{1 ex ( D * 2 )}]
   = at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}]
   >= 0;
v_stored_g___bfloat[iS176{T}, iS177{G}, iS178{( D * 2 )}]
   = scatter(in = v_cache_g___bfloat[iS16{S}, iS17{G}, iS18{( D * 2 )}], dim = 0, src = v_g___bfloat[iS6{T}, iS7{G}, iS8{( D * 2 )}], idx = at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}], mask = v_stored.1_l_bool[iS170{T}, bS171{1 ex G}, bS172{1 ex ( D * 2 )}] )

TransformPrinter :
q_g___bfloat[iS0{T}, iS1{H}, iS2{( D * 2 )}]
  logical domain: (iS0{T}, iS1{H}, iS2{( D * 2 )})
  contiguity: t t t
  loop domain: (iS0{T}, iS1{H}, iS2{( D * 2 )})
k_g___bfloat[iS3{T}, iS4{G}, iS5{( D * 2 )}]
  logical domain: (iS3{T}, iS4{G}, iS5{( D * 2 )})
  contiguity: t t t
  loop domain: (iS3{T}, iS4{G}, iS5{( D * 2 )})
v_g___bfloat[iS6{T}, iS7{G}, iS8{( D * 2 )}]
  logical domain: (iS6{T}, iS7{G}, iS8{( D * 2 )})
  contiguity: t t t
  loop domain: (iS6{T}, iS7{G}, iS8{( D * 2 )})
angles_g_float[iS9{P}, iS10{( D * 2 )}]
  logical domain: (iS9{P}, iS10{( D * 2 )})
  contiguity: t t
  loop domain: (iS9{P}, iS10{( D * 2 )})
position_g_int64_t[iS11{T}]
  logical domain: (iS11{T})
  contiguity: t
  loop domain: (iS11{T})
slot_g_int64_t[iS12{T}]
  logical domain: (iS12{T})
  contiguity: t
  loop domain: (iS12{T})
k_cache_g___bfloat[iS13{S}, iS14{G}, iS15{( D * 2 )}]
  logical domain: (iS13{S}, iS14{G}, iS15{( D * 2 )})
  contiguity: t t t
  loop domain: (iS13{S}, iS14{G}, iS15{( D * 2 )})
v_cache_g___bfloat[iS16{S}, iS17{G}, iS18{( D * 2 )}]
  logical domain: (iS16{S}, iS17{G}, iS18{( D * 2 )})
  contiguity: t t t
  loop domain: (iS16{S}, iS17{G}, iS18{( D * 2 )})
row_l_float[iS19{T}, iS20{( D * 2 )}]
  logical domain: (iS19{T}, iS20{( D * 2 )})
  contiguity: t t
  loop domain: (iS19{T}, iS20{( D * 2 )})
c.1_l_float[iS21{T}, iS23{D}rf]
  root domain: (iS21{T}, iS22{( D * 2 )}rf)
    Resize: iS22{( D * 2 )}rf by 0 and ( -D ) -> iS23{D}rf
  logical domain: (iS21{T}, iS23{D}rf)
  contiguity: t t
    Resize: iS22{( D * 2 )}rf by 0 and ( -D ) -> iS23{D}rf
  loop domain: (iS21{T}, iS23{D}rf)
c_l_float[iS24{T}, bS25{1}, iS26{D}]
  logical domain: (iS24{T}, bS25{1}, iS26{D})
  contiguity: t n t
  loop domain: (iS24{T}, bS25{1}, iS26{D})
s.1_l_float[iS27{T}, iS29{D}rf]
  root domain: (iS27{T}, iS28{( D * 2 )}rf)
    Resize: iS28{( D * 2 )}rf by ( -D ) and 0 -> iS29{D}rf
  logical domain: (iS27{T}, iS29{D}rf)
  contiguity: t t
    Resize: iS28{( D * 2 )}rf by ( -D ) and 0 -> iS29{D}rf
  loop domain: (iS27{T}, iS29{D}rf)
s_l_float[iS30{T}, bS31{1}, iS32{D}]
  logical domain: (iS30{T}, bS31{1}, iS32{D})
  contiguity: t n t
  loop domain: (iS30{T}, bS31{1}, iS32{D})
q_rotated.1_l___bfloat[iS33{T}, iS34{H}, iS36{D}rf]
  root domain: (iS33{T}, iS34{H}, iS35{( D * 2 )}rf)
    Resize: iS35{( D * 2 )}rf by 0 and ( -D ) -> iS36{D}rf
  logical domain: (iS33{T}, iS34{H}, iS36{D}rf)
  contiguity: t t t
    Resize: iS35{( D * 2 )}rf by 0 and ( -D ) -> iS36{D}rf
  loop domain: (iS33{T}, iS34{H}, iS36{D}rf)
q_rotated.2_l_float[iS37{T}, iS38{H}, iS39{D}]
  logical domain: (iS37{T}, iS38{H}, iS39{D})
  contiguity: t t t
  loop domain: (iS37{T}, iS38{H}, iS39{D})
q_rotated.3_l_float[iS40{T}, iS41{H}, iS42{D}]
  logical domain: (iS40{T}, iS41{H}, iS42{D})
  contiguity: t t t
  loop domain: (iS40{T}, iS41{H}, iS42{D})
q_rotated.4_l___bfloat[iS43{T}, iS44{H}, iS46{D}rf]
  root domain: (iS43{T}, iS44{H}, iS45{( D * 2 )}rf)
    Resize: iS45{( D * 2 )}rf by ( -D ) and 0 -> iS46{D}rf
  logical domain: (iS43{T}, iS44{H}, iS46{D}rf)
  contiguity: t t t
    Resize: iS45{( D * 2 )}rf by ( -D ) and 0 -> iS46{D}rf
  loop domain: (iS43{T}, iS44{H}, iS46{D}rf)
q_rotated.5_l_float[iS47{T}, iS48{H}, iS49{D}]
  logical domain: (iS47{T}, iS48{H}, iS49{D})
  contiguity: t t t
  loop domain: (iS47{T}, iS48{H}, iS49{D})
q_rotated.6_l_float[iS50{T}, iS51{H}, iS52{D}]
  logical domain: (iS50{T}, iS51{H}, iS52{D})
  contiguity: t t t
  loop domain: (iS50{T}, iS51{H}, iS52{D})
q_rotated.7_l_float[iS53{T}, iS54{H}, iS55{D}]
  logical domain: (iS53{T}, iS54{H}, iS55{D})
  contiguity: t t t
  loop domain: (iS53{T}, iS54{H}, iS55{D})
q_rotated.8_l___bfloat[iS56{T}, iS57{H}, iS59{D}rf]
  root domain: (iS56{T}, iS57{H}, iS58{( D * 2 )}rf)
    Resize: iS58{( D * 2 )}rf by ( -D ) and 0 -> iS59{D}rf
  logical domain: (iS56{T}, iS57{H}, iS59{D}rf)
  contiguity: t t t
    Resize: iS58{( D * 2 )}rf by ( -D ) and 0 -> iS59{D}rf
  loop domain: (iS56{T}, iS57{H}, iS59{D}rf)
q_rotated.9_l_float[iS60{T}, iS61{H}, iS62{D}]
  logical domain: (iS60{T}, iS61{H}, iS62{D})
  contiguity: t t t
  loop domain: (iS60{T}, iS61{H}, iS62{D})
q_rotated.10_l_float[iS63{T}, iS64{H}, iS65{D}]
  logical domain: (iS63{T}, iS64{H}, iS65{D})
  contiguity: t t t
  loop domain: (iS63{T}, iS64{H}, iS65{D})
q_rotated.11_l___bfloat[iS66{T}, iS67{H}, iS69{D}rf]
  root domain: (iS66{T}, iS67{H}, iS68{( D * 2 )}rf)
    Resize: iS68{( D * 2 )}rf by 0 and ( -D ) -> iS69{D}rf
  logical domain: (iS66{T}, iS67{H}, iS69{D}rf)
  contiguity: t t t
    Resize: iS68{( D * 2 )}rf by 0 and ( -D ) -> iS69{D}rf
  loop domain: (iS66{T}, iS67{H}, iS69{D}rf)
q_rotated.12_l_float[iS70{T}, iS71{H}, iS72{D}]
  logical domain: (iS70{T}, iS71{H}, iS72{D})
  contiguity: t t t
  loop domain: (iS70{T}, iS71{H}, iS72{D})
q_rotated.13_l_float[iS73{T}, iS74{H}, iS75{D}]
  logical domain: (iS73{T}, iS74{H}, iS75{D})
  contiguity: t t t
  loop domain: (iS73{T}, iS74{H}, iS75{D})
q_rotated.14_l_float[iS76{T}, iS77{H}, iS78{D}]
  logical domain: (iS76{T}, iS77{H}, iS78{D})
  contiguity: t t t
  loop domain: (iS76{T}, iS77{H}, iS78{D})
q_rotated.15_l_float[iS79{T}, iS80{H}, iS82{( D * 2 )}rf]
  root domain: (iS79{T}, iS80{H}, iS81{D}rf)
    Resize: iS81{D}rf by 0 and D -> iS82{( D * 2 )}rf
  logical domain: (iS79{T}, iS80{H}, iS82{( D * 2 )}rf)
  contiguity: t t t
    Resize: iS81{D}rf by 0 and D -> iS82{( D * 2 )}rf
  loop domain: (iS79{T}, iS80{H}, iS82{( D * 2 )}rf)
q_rotated.16_l_float[iS83{T}, iS84{H}, iS86{( D * 2 )}rf]
  root domain: (iS83{T}, iS84{H}, iS85{D}rf)
    Resize: iS85{D}rf by D and 0 -> iS86{( D * 2 )}rf
  logical domain: (iS83{T}, iS84{H}, iS86{( D * 2 )}rf)
  contiguity: t t t
    Resize: iS85{D}rf by D and 0 -> iS86{( D * 2 )}rf
  loop domain: (iS83{T}, iS84{H}, iS86{( D * 2 )}rf)
q_rotated.17_l_float[iS87{T}, iS88{H}, iS90{( D * 2 )}]
  logical domain: (iS87{T}, iS88{H}, iS90{( D * 2 )})
  contiguity: t t t
  loop domain: (iS87{T}, iS88{H}, iS90{( D * 2 )})
q_rotated_g___bfloat[iS91{T}, iS92{H}, iS93{( D * 2 )}]
  logical domain: (iS91{T}, iS92{H}, iS93{( D * 2 )})
  contiguity: t t t
  loop domain: (iS91{T}, iS92{H}, iS93{( D * 2 )})
k_rotated.1_l___bfloat[iS94{T}, iS95{G}, iS97{D}rf]
  root domain: (iS94{T}, iS95{G}, iS96{( D * 2 )}rf)
    Resize: iS96{( D * 2 )}rf by 0 and ( -D ) -> iS97{D}rf
  logical domain: (iS94{T}, iS95{G}, iS97{D}rf)
  contiguity: t t t
    Resize: iS96{( D * 2 )}rf by 0 and ( -D ) -> iS97{D}rf
  loop domain: (iS94{T}, iS95{G}, iS97{D}rf)
k_rotated.2_l_float[iS98{T}, iS99{G}, iS100{D}]
  logical domain: (iS98{T}, iS99{G}, iS100{D})
  contiguity: t t t
  loop domain: (iS98{T}, iS99{G}, iS100{D})
k_rotated.3_l_float[iS101{T}, iS102{G}, iS103{D}]
  logical domain: (iS101{T}, iS102{G}, iS103{D})
  contiguity: t t t
  loop domain: (iS101{T}, iS102{G}, iS103{D})
k_rotated.4_l___bfloat[iS104{T}, iS105{G}, iS107{D}rf]
  root domain: (iS104{T}, iS105{G}, iS106{( D * 2 )}rf)
    Resize: iS106{( D * 2 )}rf by ( -D ) and 0 -> iS107{D}rf
  logical domain: (iS104{T}, iS105{G}, iS107{D}rf)
  contiguity: t t t
    Resize: iS106{( D * 2 )}rf by ( -D ) and 0 -> iS107{D}rf
  loop domain: (iS104{T}, iS105{G}, iS107{D}rf)
k_rotated.5_l_float[iS108{T}, iS109{G}, iS110{D}]
  logical domain: (iS108{T}, iS109{G}, iS110{D})
  contiguity: t t t
  loop domain: (iS108{T}, iS109{G}, iS110{D})
k_rotated.6_l_float[iS111{T}, iS112{G}, iS113{D}]
  logical domain: (iS111{T}, iS112{G}, iS113{D})
  contiguity: t t t
  loop domain: (iS111{T}, iS112{G}, iS113{D})
k_rotated.7_l_float[iS114{T}, iS115{G}, iS116{D}]
  logical domain: (iS114{T}, iS115{G}, iS116{D})
  contiguity: t t t
  loop domain: (iS114{T}, iS115{G}, iS116{D})
k_rotated.8_l___bfloat[iS117{T}, iS118{G}, iS120{D}rf]
  root domain: (iS117{T}, iS118{G}, iS119{( D * 2 )}rf)
    Resize: iS119{( D * 2 )}rf by ( -D ) and 0 -> iS120{D}rf
  logical domain: (iS117{T}, iS118{G}, iS120{D}rf)
  contiguity: t t t
    Resize: iS119{( D * 2 )}rf by ( -D ) and 0 -> iS120{D}rf
  loop domain: (iS117{T}, iS118{G}, iS120{D}rf)
k_rotated.9_l_float[iS121{T}, iS122{G}, iS123{D}]
  logical domain: (iS121{T}, iS122{G}, iS123{D})
  contiguity: t t t
  loop domain: (iS121{T}, iS122{G}, iS123{D})
k_rotated.10_l_float[iS124{T}, iS125{G}, iS126{D}]
  logical domain: (iS124{T}, iS125{G}, iS126{D})
  contiguity: t t t
  loop domain: (iS124{T}, iS125{G}, iS126{D})
k_rotated.11_l___bfloat[iS127{T}, iS128{G}, iS130{D}rf]
  root domain: (iS127{T}, iS128{G}, iS129{( D * 2 )}rf)
    Resize: iS129{( D * 2 )}rf by 0 and ( -D ) -> iS130{D}rf
  logical domain: (iS127{T}, iS128{G}, iS130{D}rf)
  contiguity: t t t
    Resize: iS129{( D * 2 )}rf by 0 and ( -D ) -> iS130{D}rf
  loop domain: (iS127{T}, iS128{G}, iS130{D}rf)
k_rotated.12_l_float[iS131{T}, iS132{G}, iS133{D}]
  logical domain: (iS131{T}, iS132{G}, iS133{D})
  contiguity: t t t
  loop domain: (iS131{T}, iS132{G}, iS133{D})
k_rotated.13_l_float[iS134{T}, iS135{G}, iS136{D}]
  logical domain: (iS134{T}, iS135{G}, iS136{D})
  contiguity: t t t
  loop domain: (iS134{T}, iS135{G}, iS136{D})
k_rotated.14_l_float[iS137{T}, iS138{G}, iS139{D}]
  logical domain: (iS137{T}, iS138{G}, iS139{D})
  contiguity: t t t
  loop domain: (iS137{T}, iS138{G}, iS139{D})
k_rotated.15_l_float[iS140{T}, iS141{G}, iS143{( D * 2 )}rf]
  root domain: (iS140{T}, iS141{G}, iS142{D}rf)
    Resize: iS142{D}rf by 0 and D -> iS143{( D * 2 )}rf
  logical domain: (iS140{T}, iS141{G}, iS143{( D * 2 )}rf)
  contiguity: t t t
    Resize: iS142{D}rf by 0 and D -> iS143{( D * 2 )}rf
  loop domain: (iS140{T}, iS141{G}, iS143{( D * 2 )}rf)
k_rotated.16_l_float[iS144{T}, iS145{G}, iS147{( D * 2 )}rf]
  root domain: (iS144{T}, iS145{G}, iS146{D}rf)
    Resize: iS146{D}rf by D and 0 -> iS147{( D * 2 )}rf
  logical domain: (iS144{T}, iS145{G}, iS147{( D * 2 )}rf)
  contiguity: t t t
    Resize: iS146{D}rf by D and 0 -> iS147{( D * 2 )}rf
  loop domain: (iS144{T}, iS145{G}, iS147{( D * 2 )}rf)
k_rotated_l_float[iS148{T}, iS149{G}, iS151{( D * 2 )}]
  logical domain: (iS148{T}, iS149{G}, iS151{( D * 2 )})
  contiguity: t t t
  loop domain: (iS148{T}, iS149{G}, iS151{( D * 2 )})
at.1_l_int64_t[iS152{T}, bS153{1}, bS154{1}]
  logical domain: (iS152{T}, bS153{1}, bS154{1})
  contiguity: t n n
  loop domain: (iS152{T}, bS153{1}, bS154{1})
at_l_int64_t[iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )}]
  logical domain: (iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )})
  contiguity: t n n
  loop domain: (iS155{T}, bS156{1 ex G}, bS157{1 ex ( D * 2 )})
k_stored.1_l___bfloat[iS158{T}, iS159{G}, iS160{( D * 2 )}]
  logical domain: (iS158{T}, iS159{G}, iS160{( D * 2 )})
  contiguity: t t t
  loop domain: (iS158{T}, iS159{G}, iS160{( D * 2 )})
k_stored.2_l_bool[iS161{T}, bS162{1 ex G}, bS163{1 ex ( D * 2 )}]
  logical domain: (iS161{T}, bS162{1 ex G}, bS163{1 ex ( D * 2 )})
  contiguity: t n n
  loop domain: (iS161{T}, bS162{1 ex G}, bS163{1 ex ( D * 2 )})
k_stored_g___bfloat[iS167{T}, iS168{G}, iS169{( D * 2 )}]
  logical domain: (iS164{S}, iS165{G}, iS166{( D * 2 )})
  contiguity: t t t
  loop domain: (iS167{T}, iS168{G}, iS169{( D * 2 )})
v_stored.1_l_bool[iS170{T}, bS171{1 ex G}, bS172{1 ex ( D * 2 )}]
  logical domain: (iS170{T}, bS171{1 ex G}, bS172{1 ex ( D * 2 )})
  contiguity: t n n
  loop domain: (iS170{T}, bS171{1 ex G}, bS172{1 ex ( D * 2 )})
v_stored_g___bfloat[iS176{T}, iS177{G}, iS178{( D * 2 )}]
  logical domain: (iS173{S}, iS174{G}, iS175{( D * 2 )})
  contiguity: t t t
  loop domain: (iS176{T}, iS177{G}, iS178{( D * 2 )})
} // %kernel
