// Device helpers. A line "//: NAME" opens each, and a .cu file gets only those that it names.
// A helper may use those above it, and those of the files before this one in helpers.py.

//: int8
using int8 = signed char;

//: uint8
using uint8 = unsigned char;

//: int16
using int16 = short;

//: uint16
using uint16 = unsigned short;

//: int64
using int64 = long long;

//: uint64
using uint64 = unsigned long long;

//: is_floating
template <class T> constexpr bool is_floating = sizeof(T) > 1 && T(0.5) != T(0);

//: has_sign
template <class T> constexpr bool has_sign = T(-1) < T(1);

//: infinity
__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }

//: not_a_number
__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7fc00000); }

//: bits_in
template <class T> constexpr int bits_in = 8 * sizeof(T);

//: Int4
// The 4-bit types take a byte in a register, and half of one in memory.
struct Int4 {
  uint8 bits;
  Int4() = default;
  __device__ explicit Int4(int8 x) : bits(x & 15) {}
  __device__ explicit operator int8() const { return ((bits & 15) ^ 8) - 8; }
};
template <> inline constexpr int bits_in<Int4> = 4;

//: Uint4
struct Uint4 {
  uint8 bits;
  Uint4() = default;
  __device__ explicit Uint4(int8 x) : bits(x & 15) {}
  __device__ explicit operator int8() const { return bits & 15; }
};
template <> inline constexpr int bits_in<Uint4> = 4;

//: Float4
// e2m1: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign. Casts saturate, and NaN gives 0.
struct Float4 {
  uint8 bits;
  Float4() = default;
  // The code is the least of three lines in |x|, and adding 2^23 rounds each to the even one.
  __device__ explicit Float4(float x) {
    const float a = fmaxf(fabsf(x), 0), low = fminf(fmaf(a, 2, 0x1p23f), a + (0x1p23f + 2));
    const float code = fminf(low, fminf(fmaf(a, 0.5f, 0x1p23f + 4), 0x1p23f + 7));
    bits = __float_as_uint(code) | (__float_as_uint(x) >> 28 & 8);
  }
  // Its bits are those of a float that is 2^126 times smaller.
  __device__ explicit operator float() const {
    return __uint_as_float(int(unsigned(bits) << 28) >> 6 & 0x81c00000) * 0x1p126f;
  }
};
template <> inline constexpr int bits_in<Float4> = 4;

//: Exponent8
// e8m0: the powers of two from 2^-127. Ties round up; what is not positive, or too large, is NaN.
struct Exponent8 {
  uint8 bits;
  Exponent8() = default;
  __device__ explicit Exponent8(float x) {
    bits = x > 0 ? x > 0x1p-127f ? (__float_as_uint(x) + 0x400000) >> 23 : 0 : 255;
  }
  __device__ explicit operator float() const {
    return __uint_as_float(unsigned(bits) << 23 | (bits == 0 || bits == 255) << 22);
  }
};

//: rounded_to_odd
// The float from which any narrower type rounds as it would from the double.
__device__ __forceinline__ float rounded_to_odd(double x) {
  const float near = float(x);
  return __uint_as_float((__float_as_uint(near) - (fabsf(near) > fabs(x))) | (near != x));
}

//: bits_of
template <class T> __device__ __forceinline__ uint64 bits_of(T x) {
  uint64 bits = 0;
  memcpy(&bits, &x, sizeof x);
  return bits;
}

//: from_bits
template <class T> __device__ __forceinline__ T from_bits(uint64 bits) {
  T x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

//: widen
// Unlike __bfloat162float, this shift merges with the one that unpacks the element.
__device__ __forceinline__ float widen(__nv_bfloat16 x) {
  return __uint_as_float(unsigned(__bfloat16_as_ushort(x)) << 16);
}

//: narrow
// The instruction for a pair is faster than that for one element. With 0 as the other, the word is
// also the rounded float, so `widen` then takes no instruction.
__device__ __forceinline__ __nv_bfloat16 narrow(float x) {
  const unsigned word = bits_of(__floats2bfloat162_rn(0, x));
  __builtin_assume(word % 65536 == 0);
  return __ushort_as_bfloat16(word >> 16);
}

//: small_float
// An integer of up to 16 bits goes under the bits of 1.5 * 2^23: faster than a conversion.
__device__ __forceinline__ float small_float(int x) {
  return __int_as_float(0x4b400000 + x) - 0x1.8p23f;
}
