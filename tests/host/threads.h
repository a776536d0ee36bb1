// CUDA's threads as coroutines: one cluster at a time, each thread until it has to wait.
#pragma once
#include <cuda_runtime_api.h>

#include <cstddef>

extern uint3 threadIdx, blockIdx;
extern dim3 gridDim;

namespace host {

void launch(const void* function, dim3 grid, dim3 block, size_t shared_bytes, dim3 cluster,
            int most_threads, void (*kernel)(void*), void* arguments);

template <class Kernel, class... Arguments>
cudaError_t launch(dim3 cluster, int most_threads, Kernel kernel, dim3 grid, dim3 block,
                   size_t shared_bytes, cudaStream_t, bool, Arguments... arguments) {
  auto call = [&] { kernel(arguments...); };
  const auto run = [](void* f) { (*(decltype(call)*)f)(); };
  launch((const void*)kernel, grid, block, shared_bytes, cluster, most_threads, run, &call);
  return cudaSuccess;
}

void sync_threads(size_t count);
void* static_shared(size_t bytes);  // the calling thread's next declaration
unsigned char* dynamic_shared();
void sync_block();
void sync_cluster();
int lane();
unsigned long long shuffle(unsigned long long bits, int from);
void send(const void* mailbox, unsigned turn, int rank, void* to, const void* from, size_t bytes);
void receive(const void* mailbox, unsigned turn, size_t bytes);

// An argument of the launcher: the bytes of a file, which get back there when the call is over.
class Argument {
 public:
  Argument(const char* path, size_t misalignment);
  ~Argument();
  template <class T> operator T*() const { return reinterpret_cast<T*>(start); }
  template <class T> operator T() const { return *reinterpret_cast<T*>(start); }

 private:
  const char* path;
  size_t size;
  char* start;
};

void* poisoned(size_t bytes);

}  // namespace host

template <int N> void sync_threads() { host::sync_threads(N); }

template <class Kernel> bool allow(Kernel kernel, cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute((const void*)kernel, attribute, value) == cudaSuccess;
}
