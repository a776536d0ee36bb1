Inputs:
  x_g_float[iS0{M}, iS1{N}]
Outputs:
  y_g_float[iblockIdx.x2{M}, rthreadIdx.x5{128}] produce_pos( 1 )

%kernel {
partial_l_float[iblockIdx.x6{M}, rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf] ca_pos( 1 )
   = reduction( x_g_float[iS0{M}, iS1{N}], op = add, initial value = float(0), allreduce = false )
y_g_float[iblockIdx.x2{M}, rthreadIdx.x5{128}] produce_pos( 1 )
   = reduction( partial_l_float[iblockIdx.x6{M}, rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf] ca_pos( 1 ), op = add, initial value = float(0), allreduce = false )

TransformPrinter :
x_g_float[iS0{M}, iS1{N}]
  logical domain: (iS0{M}, iS1{N})
  contiguity: t t
  loop domain: (iS0{M}, iS1{N})
partial_l_float[iblockIdx.x6{M}, rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf] ca_pos( 1 )
  root domain: (iblockIdx.x6{M}, rS7{N}rf)
    Split: rS7{N}rf by factor 128 -> rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf
  logical domain: (iblockIdx.x6{M}, rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf)
  contiguity: t n t
    Split: rS7{N}rf by factor 128 -> rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf
  loop domain: (iblockIdx.x6{M}, rS8{( ceilDiv(N, 128) )}rf, ithreadIdx.x9{128}rf)
y_g_float[iblockIdx.x2{M}, rthreadIdx.x5{128}] produce_pos( 1 )
  logical domain: (iblockIdx.x2{M}, rthreadIdx.x5{128})
  contiguity: t n
  loop domain: (iblockIdx.x2{M}, rthreadIdx.x5{128})
} // %kernel
