// How kernels are launched, and what the launcher asks of the device first.
// What only the launcher uses is written beside it, where NVRTC does not look.

//: CLUSTER_DIMS
// Clusters need sm_90. Built for less, the kernel still compiles, and the launcher passes it over.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
#define CLUSTER_DIMS(x, y, z)
#else
#define CLUSTER_DIMS(x, y, z) __cluster_dims__(x, y, z)
#endif

//: resident_blocks
// No more blocks than a multiprocessor of the architecture being built can hold.
__host__ __device__ constexpr int resident_blocks(int threads, int wanted) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
  return least(wanted, least(32, 64 / ((threads + 31) / 32)));
#elif __CUDA_ARCH__ > 800
  return least(wanted, least(16, 48 / ((threads + 31) / 32)));
#else
  return least(wanted, least(16, 32 / ((threads + 31) / 32)));
#endif
}

//: follow_earlier_launch
// The blocks may start before the stream's last kernel ends, and wait for that here.
__device__ __forceinline__ void follow_earlier_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

//: sync_threads
// A barrier of the block's first N threads.
template <int N> __device__ __forceinline__ void sync_threads() {
  asm volatile("bar.sync 1, %0;" :: "n"(N) : "memory");
}

//: make_divisor
inline Divisor make_divisor(int64 size) {
  const unsigned value = unsigned(least(greatest(size, 1), 0x7fffffff));
  unsigned shift = 0;
  while (1u << shift < value) ++shift;
  return {value, unsigned(((1ull << (31 + shift)) + value - 1) / value), shift};
}

//: is_aligned
inline bool is_aligned(const void* address, size_t bytes) { return size_t(address) % bytes == 0; }

//: device_attribute
inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  if (cudaGetDevice(&device) == cudaSuccess) cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

//: device_arch
inline int device_arch() {
  return 10 * device_attribute(cudaDevAttrComputeCapabilityMajor) +
      device_attribute(cudaDevAttrComputeCapabilityMinor);
}

//: built_for_sm_90
template <class Kernel> bool built_for_sm_90(Kernel kernel) {
  cudaFuncAttributes built;
  return cudaFuncGetAttributes(&built, kernel) == cudaSuccess && built.ptxVersion >= 90;
}

//: allow
// Through the driver, as cudaFuncSetAttribute would clear an error that the caller has left.
template <class Kernel> bool allow(Kernel kernel, cudaFuncAttribute attribute, int value) {
  void* set = nullptr;
  cudaFunction_t function;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion("cuFuncSetAttribute", &set, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint("cuFuncSetAttribute", &set, cudaEnableDefault);
#endif
  return set && !cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(kernel)) &&
      !reinterpret_cast<int (*)(cudaFunction_t, int, int)>(set)(function, attribute, value);
}

//: gets_shared_memory
// It asks for all there is, so that calls from two threads cannot undercut each other.
template <class Kernel> bool gets_shared_memory(Kernel kernel, int64 bytes) {
  const int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  return bytes <= most && allow(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
}

//: gets_cluster
// A cut-down card or a MIG slice may have too few multiprocessors together.
template <class Kernel> bool gets_cluster(Kernel kernel, dim3 cluster, dim3 block, size_t shared) {
  if (!built_for_sm_90(kernel)) return false;
  const bool clean = cudaPeekAtLastError() == cudaSuccess;
  const cudaLaunchConfig_t config = {cluster, block, shared, nullptr, nullptr, 0};
  int clusters = 0;
  allow(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  if (cudaOccupancyMaxActiveClusters(&clusters, kernel, &config) && clean) cudaGetLastError();
  return clusters > 0;
}

//: launch
// Unlike <<<>>>, it returns its own status, and leaves the caller's last error alone.
template <class Kernel, class... Arguments>
cudaError_t launch(Kernel kernel, dim3 grid, dim3 block, size_t shared, cudaStream_t stream,
                   bool overlaps, Arguments... arguments) {
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const unsigned attributes = overlaps && built_for_sm_90(kernel);
  const cudaLaunchConfig_t config = {grid, block, shared, stream, &early, attributes};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

//: cublas_matrix
// Column-major. `stride` leads to the next one of a batch.
struct cublas_matrix {
  const void* data;
  cudaDataType type;
  cublasOperation_t op;
  int64 leading, stride;
};

//: cublas_handle
// This thread's, for the current device; null if none can be made. A graph may be capturing.
inline cublasHandle_t cublas_handle() {
  thread_local struct Handles {
    cublasHandle_t of[64] = {};
    ~Handles() {
      for (cublasHandle_t each : of) if (each) cublasDestroy(each);
    }
  } handles;
  int device = 0;
  if (cudaGetDevice(&device) || device >= 64) return nullptr;
  if (!handles.of[device]) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (cublasCreate(&handles.of[device])) handles.of[device] = nullptr;
    cudaThreadExchangeStreamCaptureMode(&mode);
  }
  return handles.of[device];
}

//: call_cublas
// c[m, n] = a[m, k] b[k, n] for each of a batch, summed in float or double throughout.
inline cudaError_t call_cublas(int64 m, int64 n, int64 k, int64 batch, cublas_matrix a,
                               cublas_matrix b, cublas_matrix c, void* scratch, size_t bytes,
                               cudaStream_t stream) {
  if (!m || !n || !batch) return cudaSuccess;
  if (!k) a.leading = b.leading = m + n;  // nothing is read, but these are checked
  const cublasHandle_t handle = cublas_handle();
  if (!handle) return cudaErrorInitializationError;
  const float floats[] = {0, 1};
  const double doubles[] = {0, 1};
  const bool wide = a.type == CUDA_R_64F;
  const void* const zero = wide ? static_cast<const void*>(doubles) : floats;
  const void* const one = wide ? static_cast<const void*>(doubles + 1) : floats + 1;
  char* const aligned = static_cast<char*>(scratch) + (-reinterpret_cast<uintptr_t>(scratch) & 255);
  const bool failed =
      cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ||
      cublasSetStream(handle, stream) || cublasSetWorkspace(handle, aligned, bytes - 256) ||
      cublasGemmStridedBatchedEx_64(
          handle, a.op, b.op, m, n, k, one, a.data, a.type, a.leading, a.stride, b.data, b.type,
          b.leading, b.stride, zero, const_cast<void*>(c.data), c.type, c.leading, c.stride, batch,
          wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  return failed ? cudaErrorUnknown : cudaSuccess;
}
