// CUDA's threads as coroutines: one cluster at a time, each thread until it has to wait.
#pragma once
#include <cuda_runtime_api.h>

#include <cstddef>

extern uint3 threadIdx, blockIdx;

namespace host {

void launch(dim3 grid, dim3 block, size_t shared_bytes, dim3 cluster, int most_threads,
            void (*kernel)(void*), void* arguments);

template <class Call> void launch(dim3 cluster, int most_threads, dim3 grid, dim3 block,
                                  size_t shared_bytes, cudaStream_t, Call call) {
  launch(grid, block, shared_bytes, cluster, most_threads, [](void* f) { (*(Call*)f)(); }, &call);
}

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
