// The elementwise functions that CUDA lacks, for float, double, the integers and bool.

//: below_zero
template <class T> __device__ __forceinline__ bool below_zero(T x) {
  if constexpr (has_sign<T>) return x < 0;
  else return false;
}

//: wrapping_add
template <class T> __device__ __forceinline__ T wrapping_add(T a, T b) {
  return T(uint64(a) + uint64(b));
}

//: wrapping_sub
template <class T> __device__ __forceinline__ T wrapping_sub(T a, T b) {
  return T(uint64(a) - uint64(b));
}

//: wrapping_mul
template <class T> __device__ __forceinline__ T wrapping_mul(T a, T b) {
  return T(uint64(a) * uint64(b));
}

//: wrapping_neg
template <class T> __device__ __forceinline__ T wrapping_neg(T x) { return T(0 - uint64(x)); }

//: trunc_div
// Dividing by 0 gives 0, and the least integer divided by -1 wraps.
template <class T> __device__ __forceinline__ T trunc_div(T a, T b) {
  if (b == T(0)) return T(0);
  return has_sign<T> && b == T(-1) ? wrapping_neg(a) : T(a / b);
}

//: trunc_mod
template <class T> __device__ __forceinline__ T trunc_mod(T a, T b) {
  if constexpr (is_floating<T>) return fmod(a, b);
  else return b == T(0) || (has_sign<T> && b == T(-1)) ? T(0) : T(a % b);
}

//: floor_mod
template <class T> __device__ __forceinline__ T floor_mod(T a, T b) {
  const T rest = trunc_mod(a, b);
  if constexpr (is_floating<T>) {
    if (rest == 0) return copysign(rest, b);
  }
  return rest != T(0) && below_zero(rest) != below_zero(b) ? T(rest + b) : rest;
}

//: ceil_quotient
template <class T> __device__ __forceinline__ T ceil_quotient(T a, T b) {
  if constexpr (is_floating<T>) return ceil(a / b);
  else if constexpr (T(2) == T(1)) return a && b;  // bool
  else return trunc_div(wrapping_sub(wrapping_add(a, b), T(1)), b);
}

//: magnitude
template <class T> __device__ __forceinline__ T magnitude(T x) {
  if constexpr (is_floating<T>) return fabs(x);
  else return below_zero(x) ? wrapping_neg(x) : x;
}

//: common_divisor
template <class T> __device__ T common_divisor(T a, T b) {
  while (b != T(0)) {
    const T rest = trunc_mod(a, b);
    a = b, b = rest;
  }
  return magnitude(a);
}

//: power
template <class T> __device__ __forceinline__ T power(T base, T exponent) {
  if constexpr (is_floating<T>) {
    return pow(base, exponent);
  } else {
    if (below_zero(exponent) && base != T(1) && base != T(-1)) return T(0);
    T result = T(1);
    for (uint64 rest = uint64(exponent); rest; rest >>= 1, base = wrapping_mul(base, base)) {
      if (rest & 1) result = wrapping_mul(result, base);
    }
    return result;
  }
}

//: bit_not
template <class T> __device__ __forceinline__ T bit_not(T x) { return T(x ^ T(-1)); }

//: shift_left
template <class T> __device__ __forceinline__ T shift_left(T x, T count) {
  return uint64(count) < 8 * sizeof(T) ? T(uint64(x) << int(count)) : T(0);
}

//: shift_right
template <class T> __device__ __forceinline__ T shift_right(T x, T count) {
  return uint64(count) < 8 * sizeof(T) ? T(+x >> int(count)) : T(-int(below_zero(x)));
}

//: max_or_nan
template <class T> __device__ __forceinline__ T max_or_nan(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_floating<T> && sizeof(T) == 4) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a > b || a != a ? a : b;
}

//: min_or_nan
template <class T> __device__ __forceinline__ T min_or_nan(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_floating<T> && sizeof(T) == 4) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a < b || a != a ? a : b;
}

//: max_number
template <class T> __device__ __forceinline__ T max_number(T a, T b) {
  if constexpr (is_floating<T>) return fmax(a, b);
  else return a > b ? a : b;
}

//: min_number
template <class T> __device__ __forceinline__ T min_number(T a, T b) {
  if constexpr (is_floating<T>) return fmin(a, b);
  else return a < b ? a : b;
}

//: relu
template <class T> __device__ __forceinline__ T relu(T x) { return max_or_nan(x, T(0)); }

//: clamp_between
template <class T> __device__ __forceinline__ T clamp_between(T x, T low, T high) {
  return min_or_nan(max_or_nan(x, low), high);
}

//: threshold
template <class T> __device__ __forceinline__ T threshold(T x, T limit, T value) {
  return x <= limit ? value : x;
}

//: interpolate
// Exact at both ends.
template <class T> __device__ __forceinline__ T interpolate(T start, T end, T weight) {
  return weight < T(0.5) ? start + weight * (end - start) : end - (end - start) * (1 - weight);
}

//: fraction
template <class T> __device__ __forceinline__ T fraction(T x) { return x - trunc(x); }

//: sigmoid
template <class T> __device__ __forceinline__ T sigmoid(T x) { return 1 / (1 + exp(-x)); }

//: silu
template <class T> __device__ __forceinline__ T silu(T x) { return x * sigmoid(x); }

//: is_nan
template <class T> __device__ __forceinline__ bool is_nan(T x) { return x != x; }

//: is_inf
template <class T> __device__ __forceinline__ bool is_inf(T x) {
  if constexpr (is_floating<T>) return isinf(x);
  else return false;
}

//: is_finite
template <class T> __device__ __forceinline__ bool is_finite(T x) { return x == x && !is_inf(x); }

//: is_neginf
template <class T> __device__ __forceinline__ bool is_neginf(T x) {
  return is_inf(x) && below_zero(x);
}

//: is_posinf
template <class T> __device__ __forceinline__ bool is_posinf(T x) {
  return is_inf(x) && !below_zero(x);
}

//: is_real
template <class T> __device__ __forceinline__ bool is_real(T) { return true; }

//: is_signbit
template <class T> __device__ __forceinline__ bool is_signbit(T x) {
  if constexpr (is_floating<T>) return signbit(x);
  else return below_zero(x);
}

//: either
// Unlike ?:, this evaluates both sides, as a shuffle needs.
template <class T> __device__ __forceinline__ T either(bool first, T a, T b) {
  return first ? a : b;
}

//: fast_div
// Within 2 units in the last place, over the whole range.
__device__ __forceinline__ float fast_div(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

//: flushing_exp2
// One instruction. A result below the least normal float is 0.
__device__ __forceinline__ float flushing_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

//: flushing_reciprocal
__device__ __forceinline__ float flushing_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

//: divisor_scale
// The power of two that makes both a divisor and its reciprocal normal floats.
__device__ __forceinline__ float divisor_scale(float d) {
  return fabsf(d) < 0x1p-126f ? 0x1p24f : fabsf(d) > 0x1p126f ? 0.25f : 1;
}

//: normal_reciprocal
// One step of Newton's method, which gives NaN for 0 and infinity. Unlike PTX, the intrinsic is
// computed once for all the loops that repeat it.
__device__ __forceinline__ float normal_reciprocal(float d) {
  const float near = __fdividef(1, d), better = fmaf(fmaf(-d, near, 1), near, near);
  return better == better ? better : near;
}

//: quotient_by_reciprocal
// a / d, correctly rounded. Zeros and infinities need no correction, which would spoil them.
__device__ __forceinline__ float quotient_by_reciprocal(float a, float d, float reciprocal) {
  const float near = a * reciprocal, exact = fmaf(fmaf(-d, near, a), reciprocal, near);
  return fabsf(exact) > 0 ? exact : near;
}

//: close_div
// Within 0.500001 units in the last place. Unlike a / d it has no branch, which a zero would take.
__device__ __forceinline__ float close_div(float a, float d) {
  const float scale = divisor_scale(d);
  return quotient_by_reciprocal(a, d * scale, flushing_reciprocal(d * scale)) * scale;
}

//: floor_log2
__device__ __forceinline__ float floor_log2(float x) {
  const bool tiny = x < 0x1p-126f;
  const int exponent = __float_as_uint(tiny ? x * 0x1p24f : x) >> 23;
  const float whole = small_float(exponent - (tiny ? 151 : 127));
  return either(x > 0 && x < infinity(), whole, __log2f(x));
}

//: ceil_log2
__device__ __forceinline__ float ceil_log2(float x) {
  const unsigned bits = __float_as_uint(x < 0x1p-126f ? x * 0x1p24f : x);
  return floor_log2(x) + (bits << 9 != 0);
}

//: exp_of_nonpositive
__device__ __forceinline__ float exp_of_nonpositive(float x) {
  return flushing_exp2(x * 1.442695041f);
}

//: fast_exp
// The root of any float is a normal one, so squaring it loses nothing to the flush.
__device__ __forceinline__ float fast_exp(float x) {
  const float root = flushing_exp2(x * 0.7213475204f);
  return root * root;
}

//: close_sigmoid
// The reciprocal is within one unit in the last place. The quarters keep it normal.
__device__ __forceinline__ float close_sigmoid(float x) {
  return 0.25f * flushing_reciprocal(fmaf(expf(-x), 0.25f, 0.25f));
}

//: fast_sigmoid
// The quarters keep the reciprocal normal where the result is not.
__device__ __forceinline__ float fast_sigmoid(float x) {
  return 0.25f * flushing_reciprocal(fmaf(flushing_exp2(x * -1.442695041f), 0.25f, 0.25f));
}

//: fast_tanh
__device__ __forceinline__ float fast_tanh(float x) {
  const float far = fmaf(-2, flushing_reciprocal(flushing_exp2(x * 2.885390082f) + 1), 1);
  return fabsf(x) < 0x1p-7f ? x : far;
}

//: fast_expm1
__device__ __forceinline__ float fast_expm1(float x) {
  const float near = x * fmaf(fmaf(x, 1 / 6.0f, 0.5f), x, 1);
  return fabsf(x) < 0x1p-5f ? near : flushing_exp2(x * 1.442695041f) - 1;
}

//: fast_erf
// erfc(x) is 2 to the power -x p(x), with p fitted on [0, 4.2] to an error of 6e-7 in erf.
__device__ __forceinline__ float fast_erf(float x) {
  const float a = fabsf(x), high = fmaf(fmaf(a, 0.00294410414f, -0.0295898635f), a, 0.148665443f);
  const float far = 1 - flushing_exp2(-a * fmaf(fmaf(high, a, 0.918509424f), a, 1.62788904f));
  return a < 0x1p-7f ? x * 1.128368f : copysignf(far, x);
}

//: fast_sqrt
__device__ __forceinline__ float fast_sqrt(float x) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return sqrtf(x);
#endif
}

//: log2_near_one
// Of x = 1 + t. The instruction's error is absolute, so small results come from the series.
__device__ __forceinline__ float log2_near_one(float x, float t) {
  const float near = t * fmaf(fmaf(t, 0.4808983470f, -0.7213475204f), t, 1.442695041f);
  return either(fabsf(t) < 0x1p-6f, near, __log2f(x));
}

//: fast_log2
__device__ __forceinline__ float fast_log2(float x) { return log2_near_one(x, x - 1); }

//: fast_log
__device__ __forceinline__ float fast_log(float x) { return 0.6931471806f * fast_log2(x); }

//: fast_log10
__device__ __forceinline__ float fast_log10(float x) { return 0.3010299957f * fast_log2(x); }

//: fast_log1p
__device__ __forceinline__ float fast_log1p(float x) {
  return 0.6931471806f * log2_near_one(1 + x, x);
}

//: fast_pow
// With a constant exponent, the tests of it fold away.
__device__ __forceinline__ float fast_pow(float x, float y) {
  const float a = fabsf(x), root = flushing_exp2(y * (0.5f * fast_log2(a)));
  const bool whole = y == truncf(y), odd = whole && 0.5f * y != truncf(0.5f * y);
  const float size = y == 0 || x == 1 || (a == 1 && whole) ? 1 : root * root;
  return odd ? copysignf(size, x) : !whole && x < 0 && a != infinity() ? not_a_number() : size;
}

//: within_a_turn
// x less the nearest multiple of 2 pi, which is held in two floats.
__device__ __forceinline__ float within_a_turn(float x) {
  const float turns = fmaf(x, 0.1591549431f, 0x1.8p23f) - 0x1.8p23f;
  return fmaf(turns, 1.748455531e-7f, fmaf(turns, -6.283185482f, x));
}

//: far_sine
static __device__ __noinline__ float far_sine(float x, bool cosine) {
  return cosine ? cosf(x) : sinf(x);
}

//: fast_sin
__device__ __forceinline__ float fast_sin(float x) {
  if (fabsf(x) > 0x1p20f) return far_sine(x, false);
  return either(fabsf(x) < 0x1p-5f, x * fmaf(x * x, -1 / 6.0f, 1), __sinf(within_a_turn(x)));
}

//: fast_cos
__device__ __forceinline__ float fast_cos(float x) {
  return fabsf(x) > 0x1p20f ? far_sine(x, true) : __cosf(within_a_turn(x));
}

//: philox
// Philox4x32-10. It is pure, so neighbouring elements share one call once loops are unrolled.
__device__ __forceinline__ uint4 philox(int64 seed, int64 offset, int64 block) {
  uint4 c = make_uint4(block, block >> 32, offset, offset >> 32);
  unsigned key0 = seed, key1 = seed >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
    const uint64 p = uint64(c.x) * 0xd2511f53, q = uint64(c.z) * 0xcd9e8d57;
    c = make_uint4(unsigned(q >> 32) ^ c.y ^ key0, q, unsigned(p >> 32) ^ c.w ^ key1, p);
  }
  return c;
}

//: uniform_float
__device__ __forceinline__ float uniform_float(uint4 bits, int k) {
  return ((k < 2 ? (k == 0 ? bits.x : bits.y) : (k == 2 ? bits.z : bits.w)) >> 8) * 0x1p-24f;
}

//: uniform_double
__device__ __forceinline__ double uniform_double(uint4 bits, int k) {
  return ((uint64(k ? bits.z : bits.x) << 32 | (k ? bits.w : bits.y)) >> 11) * 0x1p-53;
}

//: normal_float
__device__ __forceinline__ float normal_float(uint4 bits, int k) {
  const float radius = sqrtf(-2 * logf(1 - uniform_float(bits, 2 * k)));
  return radius * cospif(2 * uniform_float(bits, 2 * k + 1));
}

//: normal_double
__device__ __forceinline__ double normal_double(uint4 bits) {
  return sqrt(-2 * log(1 - uniform_double(bits, 0))) * cospi(2 * uniform_double(bits, 1));
}
