// Vectors and atomics.

//: Packed
// N elements in 32-bit words, so that narrow types share registers.
template <class T, int N> struct Packed {
  static constexpr int bytes = N * bits_in<T> / 8, words = (bytes + 3) / 4;
  alignas(4 * words) unsigned word[words];

  __device__ __forceinline__ T operator[](int i) const {
    if constexpr (sizeof(T) == 8) return from_bits<T>(uint64(word[2 * i + 1]) << 32 | word[2 * i]);
    else return from_bits<T>(word[i * bits_in<T> / 32] >> i * bits_in<T> % 32);
  }
};

//: bit_field
// The bits from `first` on, plus `addend`, with no conversion instruction: they stay where they
// are in their half of the word, under the power of two that makes the lowest of them worth 1.
template <int Bits, bool Signed>
__device__ __forceinline__ float bit_field(unsigned word, int first, int addend = 0) {
  const unsigned half = word >> first / 16 * 16, place = first % 16;
  const unsigned mask = ((1 << Bits) - 1) << place;
  const unsigned base = (150 - place) << 23 | Signed << (Bits - 1) << place;
  unsigned bits = (half & mask) ^ base;
#ifdef __CUDA_ARCH__  // the compiler would take an instruction for each constant
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(bits) : "r"(half), "r"(mask), "r"(base));
#endif
  return __uint_as_float(bits) - (__uint_as_float(base) - addend);
}

//: float8_at
// Neighbours share the one instruction that converts both.
template <__nv_fp8_interpretation_t Format, class T, int N>
__device__ __forceinline__ float float8_at(Packed<T, N> v, int i) {
  const __half2 pair = __nv_cvt_fp8x2_to_halfraw2(v.word[i / 4] >> i / 2 % 2 * 16, Format);
  return i % 2 ? __high2float(pair) : __low2float(pair);
}

//: pack
template <int N, class T> __device__ __forceinline__ Packed<T, N> pack(const T* from, int step = 1) {
  Packed<T, N> vector = {};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint64 bits = bits_of(from[i * step]) & ~0ull >> (64 - bits_in<T>);
    vector.word[i * bits_in<T> / 32] |= unsigned(bits) << i * bits_in<T> % 32;
    if constexpr (sizeof(T) == 8) vector.word[2 * i + 1] = unsigned(bits >> 32);
  }
  return vector;
}

//: splat
template <int N, class T> __device__ __forceinline__ Packed<T, N> splat(T x) {
  return pack<N>(&x, 0);
}

//: load_vector
template <int N, class T> __device__ __forceinline__ Packed<T, N> load_vector(const T* from) {
  return *reinterpret_cast<const Packed<T, N>*>(from);
}

//: load_short
template <int N, class T> __device__ __forceinline__ Packed<T, N> load_short(const T* from) {
  return {{*reinterpret_cast<const unsigned short*>(from)}};
}

//: load_once
// For data that will not be used again, so that L2 keeps what will.
template <int N, class T> __device__ __forceinline__ Packed<T, N> load_once(const T* from) {
  const uint4 v = __ldcs(reinterpret_cast<const uint4*>(from));
  return {{v.x, v.y, v.z, v.w}};
}

//: load_clipped
// Reads only the `left` elements before the end of the array; the others are zero.
template <int N, class T, class I>
__device__ __forceinline__ Packed<T, N> load_clipped(const T* from, I left) {
  if (__builtin_expect(left >= N, 1)) {
    return Packed<T, N>::bytes < 4 ? load_short<N>(from) : load_vector<N>(from);
  }
  Packed<T, N> v = {};
#pragma unroll 1  // unrolled, this rare path would set the registers of the whole kernel
  for (int i = left > 0 ? (int(left) * bits_in<T> + 7) / 8 : 0; i-- > 0;) {
#pragma unroll
    for (int w = v.words - 1; w > 0; --w) v.word[w] = __funnelshift_l(v.word[w - 1], v.word[w], 8);
    v.word[0] = v.word[0] << 8 | reinterpret_cast<const unsigned char*>(from)[i];
  }
  return v;
}

//: prefetch
// Into L2, for a later block or a later turn of this loop.
__device__ __forceinline__ void prefetch(const void* from) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
#endif
}

//: store_vector
template <class T, int N> __device__ __forceinline__ void store_vector(T* to, Packed<T, N> v) {
  *reinterpret_cast<Packed<T, N>*>(to) = v;
}

//: store_short
template <class T, int N> __device__ __forceinline__ void store_short(T* to, Packed<T, N> v) {
  if constexpr (v.bytes == 2) *reinterpret_cast<unsigned short*>(to) = v.word[0];
  else *reinterpret_cast<unsigned char*>(to) = v.word[0];
}

//: store_once
template <class T, int N> __device__ __forceinline__ void store_once(T* to, Packed<T, N> v) {
  __stcs(reinterpret_cast<uint4*>(to), make_uint4(v.word[0], v.word[1], v.word[2], v.word[3]));
}

//: add_float_vector
// Each element is added atomically. From sm_90 on, one instruction takes 8 or 16 bytes of floats.
template <int N> __device__ __forceinline__ void add_float_vector(float* to, Packed<float, N> v) {
#if __CUDA_ARCH__ >= 900
  if constexpr (N == 4) atomicAdd(reinterpret_cast<float4*>(to), {v[0], v[1], v[2], v[3]});
  else atomicAdd(reinterpret_cast<float2*>(to), {v[0], v[1]});
#else
#pragma unroll
  for (int i = 0; i < N; ++i) atomicAdd(to + i, v[i]);
#endif
}

//: add_bfloat16_vector
template <int N>
__device__ __forceinline__ void add_bfloat16_vector(__nv_bfloat16* to, Packed<__nv_bfloat16, N> v) {
#if __CUDA_ARCH__ >= 900
  if constexpr (N == 8) {
    asm volatile("red.global.add.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]) : "memory");
    return;
  }
#endif
  __nv_bfloat162* pairs = reinterpret_cast<__nv_bfloat162*>(to);
#pragma unroll
  for (int i = 0; i < N; i += 2) atomicAdd(pairs + i / 2, __nv_bfloat162(v[i], v[i + 1]));
}

//: add_half_vector
template <int N> __device__ __forceinline__ void add_half_vector(__half* to, Packed<__half, N> v) {
#if __CUDA_ARCH__ >= 900
  if constexpr (N == 8) {
    asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]) : "memory");
    return;
  }
#endif
  __half2* pairs = reinterpret_cast<__half2*>(to);
#pragma unroll
  for (int i = 0; i < N; i += 2) atomicAdd(pairs + i / 2, __half2(v[i], v[i + 1]));
}

//: pack_bfloat16
template <int N> __device__ __forceinline__ Packed<__nv_bfloat16, N> pack_bfloat16(const float* x) {
  Packed<__nv_bfloat16, N> v;
#pragma unroll
  for (int i = 0; i < N; i += 2) v.word[i / 2] = bits_of(__floats2bfloat162_rn(x[i], x[i + 1]));
  return v;
}

//: pack_half
template <int N> __device__ __forceinline__ Packed<__half, N> pack_half(const float* x) {
  Packed<__half, N> v;
#pragma unroll
  for (int i = 0; i < N; i += 2) v.word[i / 2] = bits_of(__floats2half2_rn(x[i], x[i + 1]));
  return v;
}

//: pack_float8
template <int N, class T, __nv_fp8_interpretation_t Format>
__device__ __forceinline__ Packed<T, N> pack_float8(const float* x) {
  Packed<T, N> v = {};
#pragma unroll
  for (int i = 0; i < N; i += 2) {
    const unsigned pair = __nv_cvt_float2_to_fp8x2({x[i], x[i + 1]}, __NV_SATFINITE, Format);
    v.word[i / 4] |= pair << i % 4 * 8;
  }
  return v;
}

//: saturated
template <class T> __device__ __forceinline__ T saturated(float x) {
  constexpr float low = has_sign<T> ? -128 : 0;
  return x == x ? T(fminf(fmaxf(x, low), low + 255)) : T(0);
}

//: pack_saturated
// One instruction rounds, clamps and packs each pair.
template <int N, class T> __device__ __forceinline__ Packed<T, N> pack_saturated(const float* x) {
  Packed<T, N> v = {};
#pragma unroll
  for (int i = N - 2; i >= 0; i -= 2) {
    unsigned& word = v.word[i / 4];
#ifdef __CUDA_ARCH__
    const int low = __float2int_rz(x[i]), high = __float2int_rz(x[i + 1]);
    if (has_sign<T>) asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    else asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
#else
    word = word << 16 | bits_of(saturated<T>(x[i + 1])) << 8 | bits_of(saturated<T>(x[i]));
#endif
  }
  return v;
}

//: shifted
// The N elements that start `shift` into a and go on into b. Selects keep them in registers.
template <class T, int N>
__device__ __forceinline__ Packed<T, N> shifted(Packed<T, N> a, Packed<T, N> b, int shift) {
  constexpr int words = a.words;
  const unsigned skip = shift * bits_in<T>;
  if constexpr (a.bytes == 2) {
    return {{__byte_perm(a.word[0], b.word[0], 0x5410) >> skip}};
  } else {
    unsigned w[2 * words];
#pragma unroll
    for (int i = 0; i < words; ++i) w[i] = a.word[i], w[words + i] = b.word[i];
#pragma unroll
    for (int step = words / 2; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < words + step; ++i) w[i] = skip & 32 * step ? w[i + step] : w[i];
    }
#pragma unroll
    for (int i = 0; i < words; ++i) {
      a.word[i] = sizeof(T) < 4 ? __funnelshift_r(w[i], w[i + 1], skip) : w[i];
    }
    return a;
  }
}

//: opaque
// A copy that the compiler cannot recognise, so that it unpacks the words again and does not
// hold their floats in registers from one pass to the next. Each pass has its own zero.
static __constant__ unsigned unknown_zeros[64];
template <class T, int N> __device__ __forceinline__ Packed<T, N> opaque(Packed<T, N> v, int pass) {
#pragma unroll
  for (int i = 0; i < v.words; ++i) v.word[i] ^= unknown_zeros[pass % 64];
  return v;
}

//: load_nibble
template <class T, class I> __device__ __forceinline__ T load_nibble(const T* from, I at) {
  return from_bits<T>(from[at >> 1].bits >> (at & 1) * 4);
}

//: atomic_update
// Compare-and-swap, on the aligned word around an element that is narrower than one. With `high`,
// a 4-bit element is the upper half of its byte.
template <class T, class F> __device__ void atomic_update(T* at, T value, F combine, int high = 0) {
  if constexpr (sizeof(T) == 8) {
    uint64 *word = reinterpret_cast<uint64*>(at), seen = *word, old;
    do {
      old = seen;
      seen = atomicCAS(word, old, bits_of<T>(combine(from_bits<T>(old), value)));
    } while (seen != old);
  } else {
    const unsigned shift = uint64(at) % 4 * 8 + 4 * high, mask = ~0u >> (32 - bits_in<T>) << shift;
    unsigned *word = reinterpret_cast<unsigned*>(uint64(at) / 4 * 4), seen = *word, old;
    do {
      old = seen;
      const unsigned bits = bits_of<T>(combine(from_bits<T>(old >> shift), value));
      seen = atomicCAS(word, old, (old & ~mask) | (bits << shift & mask));
    } while (seen != old);
  }
}
