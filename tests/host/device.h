// What a .cu file takes from nvcc, and its helpers that are written in PTX, for a C++ compiler.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

#include "threads.h"

#undef __cluster_dims__
#define __cluster_dims__(...)
#define __launch_bounds__(...)
#define __builtin_assume(holds) ((holds) ? void() : __builtin_unreachable())

namespace host {

template <class To, class From> To same_bits(From x) {
  To y = {};
  memcpy((void*)&y, &x, sizeof x < sizeof y ? sizeof x : sizeof y);
  return y;
}

template <class T> T shuffled(T x, int from) {
  return same_bits<T>(shuffle(same_bits<unsigned long long>(x), from));
}

template <class T> T replace(T* at, T value) {
  const T old = *at;
  return *at = value, old;
}

// The x in [0, 30] at which the increasing function f reaches y.
template <class F> double solve(F f, double y) {
  double low = 0, high = 30;
  for (double mid; (mid = (low + high) / 2) != low && mid != high;) (f(mid) < y ? low : high) = mid;
  return low;
}

}  // namespace host

template <class F> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, F* kernel) {
  return cudaFuncGetAttributes(found, (const void*)kernel);
}
template <class F> cudaError_t cudaFuncSetAttribute(F* kernel, cudaFuncAttribute name, int value) {
  return cudaFuncSetAttribute((const void*)kernel, name, value);
}

inline void __syncthreads() { host::sync_block(); }
template <class T> T __shfl_xor_sync(unsigned, T x, int mask) {
  return host::shuffled(x, host::lane() ^ mask);
}

template <class T> T __ldcs(const T* from) { return *from; }
template <class T> void __stcs(T* to, T x) { *to = x; }
template <class T> T atomicCAS(T* at, T old, T x) { return *at == old ? host::replace(at, x) : *at; }
template <class T> T atomicAdd(T* at, T x) { return host::replace(at, T(*at + x)); }
inline int atomicAdd(int* at, int x) { return atomicAdd((unsigned*)at, unsigned(x)); }
template <class T> T atomicMax(T* at, T x) { return host::replace(at, *at > x ? *at : x); }
template <class T> T atomicMin(T* at, T x) { return host::replace(at, *at < x ? *at : x); }

inline float __int_as_float(int x) { return host::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return host::same_bits<float>(x); }
inline unsigned __float_as_uint(float x) { return host::same_bits<unsigned>(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) << by % 32 >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  unsigned result = 0;
  for (int k = 0; k < 4; ++k) {
    result |= ((1ull * high << 32 | low) >> (picks >> 4 * k & 7) * 8 & 255) << 8 * k;
  }
  return result;
}

#define __fdividef(a, b) (float(a) / (b))
#define __fadd_rn(a, b) (float(a) + float(b))
#define __fsub_rn(a, b) (float(a) - float(b))
#define __fmul_rn(a, b) (float(a) * float(b))
#define __dadd_rn(a, b) (double(a) + double(b))
#define __dsub_rn(a, b) (double(a) - double(b))
#define __dmul_rn(a, b) (double(a) * double(b))
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __noinline__

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double cospi(double x) { return cosl(M_PIl * x); }
inline double erfinv(double y) {
  if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
  return copysign(host::solve([](double x) { return erf(x); }, fabs(y)), y);
}
inline double erfcinv(double y) {
  if (!(0 < y && y < 0.5)) return y < 0 ? NAN : erfinv(1 - y);
  return host::solve([](double x) { return -erfc(x); }, -y);
}
inline float rsqrtf(float x) { return rsqrt(x); }
inline float cospif(float x) { return cospi(x); }
inline float erfinvf(float x) { return erfinv(x); }
inline float erfcinvf(float x) { return erfcinv(x); }

// In place of the helpers with these names.

inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float fast_div(float a, float b) { return a / b; }
inline float flushing_exp2(float x) { return flushed(exp2f(x)); }
inline float flushing_reciprocal(float x) { return flushed(1 / flushed(x)); }

struct Mailbox {
  const void* barriers;
  unsigned turn;
};

inline void sync_cluster() { host::sync_cluster(); }
inline Mailbox open_mailbox(const void* barriers) { return sync_cluster(), Mailbox{barriers, 0}; }
template <class T> void send(Mailbox box, int rank, T* to, T x) {
  host::send(box.barriers, box.turn, rank, to, &x, sizeof x);
}
inline void receive(Mailbox& box, unsigned bytes) { host::receive(box.barriers, box.turn++, bytes); }
