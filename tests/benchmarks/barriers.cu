// What it costs to merge the partial sums of a grid, for each way to wait for all blocks.
//
//   nvcc -std=c++17 -arch=sm_90 -O2 tests/benchmarks/barriers.cu -o barriers && ./barriers
//
// Each figure is the microseconds that the way adds to the first stage alone, in a CUDA graph.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

enum Way { ALONE, LAST_BLOCK, CLUSTER, COOPERATIVE, BLOCK };
constexpr int THREADS = 256, TILE = 4 * THREADS;

void check(cudaError_t status) {
  if (status) puts(cudaGetErrorName(status)), exit(1);
}

__device__ __forceinline__ float block_sum(float sum) {
  __shared__ float warps[THREADS / 32];
  for (int step = 1; step < 32; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (float each : warps) sum += each;
  return sum;
}

__device__ __forceinline__ void merge(const float* parts, float* total, int count) {
  float sum = 0;
  for (int k = threadIdx.x; k < count; k += THREADS) sum += __ldcg(parts + k);
  sum = block_sum(sum);
  if (threadIdx.x == 0) *total = sum;
}

template <bool early> __global__ void second(const float* parts, float* total, int count) {
  if (early) asm volatile("griddepcontrol.wait;" ::: "memory");
  merge(parts, total, count);
}

template <Way way, bool early>
__global__ void first(const float4* x, int size, float* parts, float* total, unsigned* arrived) {
  if (early) asm volatile("griddepcontrol.wait;" ::: "memory");
  float sum = 0;
  for (int at = blockIdx.x * TILE + threadIdx.x; at < size; at += gridDim.x * TILE) {
    float4 tile[4];
    for (int k = 0; k < 4; ++k) tile[k] = at + k * THREADS < size ? x[at + k * THREADS] : float4{};
    for (float4 each : tile) sum += each.x + each.y + each.z + each.w;
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) parts[blockIdx.x] = sum;
  if constexpr (way == LAST_BLOCK) {
    __shared__ unsigned before;
    if (threadIdx.x == 0) {
      asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                   : "=r"(before) : "l"(arrived), "r"(gridDim.x - 1) : "memory");
    }
    __syncthreads();
    if (before == gridDim.x - 1) merge(parts, total, gridDim.x);
  } else if constexpr (way != ALONE) {
    if (way == CLUSTER) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    if (way == COOPERATIVE) cooperative_groups::this_grid().sync();
    if (way == BLOCK) __syncthreads();
    if (blockIdx.x == 0) merge(parts, total, gridDim.x);
  }
}

cudaStream_t stream;
float4* x;
float *parts, *total;
unsigned* arrived;

template <class Kernel, class... Arguments>
void launch(Kernel kernel, unsigned blocks, Way way, bool early, Arguments... arguments) {
  cudaLaunchAttribute attributes[3] = {{cudaLaunchAttributeProgrammaticStreamSerialization}};
  attributes[0].val.programmaticStreamSerializationAllowed = early;
  attributes[1].id = way == CLUSTER ? cudaLaunchAttributeClusterDimension : cudaLaunchAttributeCooperative;
  if (way == CLUSTER) attributes[1].val.clusterDim = {blocks, 1, 1};
  else attributes[1].val.cooperative = way == COOPERATIVE;
  const cudaLaunchConfig_t config = {blocks, THREADS, 0, stream, attributes, 2};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// The median microseconds of a call. Calls rotate through three inputs.
template <Way way, bool early> float timed(int blocks, int size, bool second_kernel = false) {
  constexpr int CALLS = 48, REPLAYS = 9;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (size_t call = 0; call < CALLS; ++call) {
    launch(first<way, early>, blocks, way, early, x + call % 3 * size, size, parts, total, arrived);
    if (second_kernel) launch(second<early>, 1, ALONE, early, parts, total, blocks);
  }
  check(cudaStreamEndCapture(stream, &graph)), check(cudaGraphInstantiate(&replay, graph, 0));
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  float milliseconds[REPLAYS];
  for (float& each : milliseconds) {
    cudaEventRecord(start, stream), cudaGraphLaunch(replay, stream), cudaEventRecord(end, stream);
    check(cudaEventSynchronize(end)), cudaEventElapsedTime(&each, start, end);
  }
  std::sort(milliseconds, milliseconds + REPLAYS);
  return milliseconds[REPLAYS / 2] * 1000 / CALLS;
}

__global__ void fill(float* values, size_t count) {
  for (size_t k = blockIdx.x * THREADS + threadIdx.x; k < count; k += gridDim.x * THREADS) {
    values[k] = __sinf(k % 100003);
  }
}

int main() {
  constexpr size_t LARGEST = 8 << 20;
  check(cudaStreamCreate(&stream)), check(cudaMalloc(&x, 3 * LARGEST * sizeof *x));
  cudaMalloc(&parts, 4096), cudaMalloc(&total, 4), cudaMalloc(&arrived, 4), cudaMemset(arrived, 0, 4);
  fill<<<1024, THREADS>>>(&x->x, 12 * LARGEST);
  check(cudaDeviceSynchronize());
  const int cases[][2] = {{1, TILE}, {8, 8 * TILE}, {264, 264 * TILE}, {528, LARGEST}};
  for (auto [blocks, size] : cases) {
    const float plain = timed<ALONE, false>(blocks, size), early = timed<ALONE, true>(blocks, size);
    printf("%d blocks, %.1f MB:", blocks, size * 16e-6);
    printf(" second kernel %.2f,", timed<ALONE, false>(blocks, size, true) - plain);
    printf(" started early %.2f,", timed<ALONE, true>(blocks, size, true) - early);
    printf(" last block %.2f,", timed<LAST_BLOCK, true>(blocks, size) - early);
    if (blocks == 8) printf(" cluster %.2f,", timed<CLUSTER, true>(blocks, size) - early);
    if (blocks == 1) printf(" block %.2f,", timed<BLOCK, true>(blocks, size) - early);
    printf(" cooperative %.2f\n", timed<COOPERATIVE, false>(blocks, size) - plain);
  }
}
