// Index arithmetic, which rounds down.

//: least
template <class A, class B> __host__ __device__ constexpr auto least(A a, B b) {
  return a < b ? a : b;
}

//: greatest
template <class A, class B> __host__ __device__ constexpr auto greatest(A a, B b) {
  return a > b ? a : b;
}

//: if_negative
// As a call, both sides are computed first, so the choice is a select and not a branch.
template <class I> __device__ __forceinline__ I if_negative(I x, I then, I otherwise) {
  return x < 0 ? then : otherwise;
}

//: div_unsigned
// For x >= 0 and d > 0.
template <class X, class D> __host__ __device__ __forceinline__ auto div_unsigned(X x, D d) {
  if constexpr (sizeof(x + d) == 4) return int(unsigned(x) / unsigned(d));
  else return int64(uint64(x) / uint64(d));
}

//: mod_unsigned
template <class X, class D> __host__ __device__ __forceinline__ auto mod_unsigned(X x, D d) {
  return x - div_unsigned(x, d) * d;
}

//: div_small
// For x and D under 2^16. The compiler would divide in 16 bits, which takes six instructions.
template <unsigned D> __device__ __forceinline__ int div_small(int x) {
  return __umulhi(x, ~0u / D + 1);
}

//: mod_small
template <unsigned D> __device__ __forceinline__ int mod_small(int x) {
  return x - div_small<D>(x) * D;
}

//: div_floor
template <class X, class D> __host__ __device__ __forceinline__ auto div_floor(X x, D d) {
  const X sign = x >> (8 * sizeof x - 1);
  return div_unsigned(x ^ sign, d) ^ sign;
}

//: mod_floor
template <class X, class D> __host__ __device__ __forceinline__ auto mod_floor(X x, D d) {
  return x - div_floor(x, d) * d;
}

//: div_ceil
template <class X, class D> __host__ __device__ __forceinline__ auto div_ceil(X x, D d) {
  return div_floor(x - 1, d) + 1;
}

//: Divisor
// Division by a run-time size as a multiplication and a shift, prepared on the host.
struct Divisor {
  unsigned value, magic, shift;

  __device__ int div_unsigned(int x) const { return __umulhi(2u * x, magic) >> shift; }
  __device__ int mod_unsigned(int x) const { return x - div_unsigned(x) * value; }
  __device__ int div_floor(int x) const { return div_unsigned(x ^ (x >> 31)) ^ (x >> 31); }
  __device__ int mod_floor(int x) const { return x - div_floor(x) * value; }
  __device__ int div_ceil(int x) const { return div_floor(x - 1) + 1; }
};

//: checked_index
// The value if it lies in [0, extent), else -1.
template <class T> __device__ __forceinline__ int64 checked_index(T value, int64 extent) {
  return uint64(value) < uint64(extent) ? int64(value) : -1;
}
