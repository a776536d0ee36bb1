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
