#include "threads.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

uint3 threadIdx, blockIdx;
dim3 gridDim;

namespace host {
namespace {

constexpr size_t STACK_BYTES = 1 << 18, UNASKED_SHARED_BYTES = 48 << 10;

struct Barrier {
  size_t arrived = 0, passed = 0;
};

struct Block {
  uint3 index;
  char* shared;
  Barrier barrier, partial, warps[32];
  unsigned long long offered[1024];
  std::map<std::pair<size_t, unsigned>, size_t> mail;  // bytes, by mailbox and turn
};

using Context = void* [5];

struct Thread {
  Context context;
  uint3 index;
  size_t number, shared_used;
  Block* block;
  bool done;
};

Context scheduler;
std::vector<Block> blocks;
std::vector<Thread> threads;
Thread* current;
Barrier cluster_barrier;
size_t progress;
std::map<const void*, size_t> shared_asked;
void (*kernel_now)(void*);
void* arguments_now;

void require(bool holds, const char* problem) {
  if (!holds) fprintf(stderr, "%s\n", problem), _Exit(1);
}

// An H100's, unless the environment describes another device.
size_t device(const char* property, size_t usual) {
  const char* given = getenv((std::string("DEVICE_") + property).c_str());
  return given ? atoi(given) : usual;
}

size_t volume(dim3 shape) { return size_t(shape.x) * shape.y * shape.z; }

uint3 place(size_t n, dim3 shape) {
  return {unsigned(n % shape.x), unsigned(n / shape.x % shape.y), unsigned(n / shape.x / shape.y)};
}

// Unlike swapcontext, these make no system call.
[[gnu::noipa]] void resume(Context to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void transfer(Context from, Context to) {
  if (!__builtin_setjmp(from)) resume(to);
}

void yield() { transfer(current->context, scheduler); }

void wait(Barrier& barrier, size_t count) {
  const size_t passed = barrier.passed;
  ++progress;
  if (++barrier.arrived == count) barrier = {0, passed + 1};
  while (barrier.passed == passed) yield();
}

// A thread serves its place in every cluster of a launch.
void serve() {
  for (;; current->done = true, ++progress) yield(), kernel_now(arguments_now);
}

[[gnu::noipa]] void start(Thread& thread, char* stack) {
  ucontext_t first;
  getcontext(&first);
  first.uc_stack = {stack, 0, STACK_BYTES};
  makecontext(&first, serve, 0);
  current = &thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&first);
}

void run_cluster() {
  for (size_t left = threads.size(); left;) {
    const size_t before = progress;
    for (Thread& each : threads) {
      if (each.done) continue;
      current = &each, threadIdx = each.index, blockIdx = each.block->index;
      transfer(scheduler, each.context);
      left -= each.done;
    }
    require(progress != before, "deadlock");
  }
}

size_t shared_offset(const void* address) { return (const char*)address - current->block->shared; }

}  // namespace

void launch(const void* function, dim3 grid, dim3 block, size_t shared_bytes, dim3 cluster,
            int most_threads, void (*kernel)(void*), void* arguments) {
  require(volume(grid) && grid.y < 65536 && grid.z < 65536, "the grid passes a launch limit");
  require(volume(block) - 1 < size_t(most_threads) && block.z <= 64, "a block is out of bounds");
  const size_t allowed = std::max(UNASKED_SHARED_BYTES, shared_asked[function]);
  require(shared_bytes <= allowed, "more shared memory than was asked for");
  require(volume(cluster) <= device("CLUSTER", 16), "the device has no such cluster");
  require(!(grid.x % cluster.x | grid.y % cluster.y | grid.z % cluster.z), "a partial cluster");
  kernel_now = kernel, arguments_now = arguments, gridDim = grid;
  const dim3 clusters(grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z);
  const size_t room = shared_bytes ? shared_bytes : UNASKED_SHARED_BYTES;
  blocks.assign(volume(cluster), {});
  threads.resize(volume(cluster) * volume(block));
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char* stacks = (char*)mmap(0, threads.size() * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
  for (size_t k = 0; k < threads.size(); ++k) {
    const size_t number = k % volume(block);
    threads[k] = {{}, place(number, block), number, 0, &blocks[k / volume(block)]};
    start(threads[k], stacks + k * STACK_BYTES);
  }
  for (size_t n = 0; n < volume(clusters); ++n) {
    for (size_t rank = 0; rank < blocks.size(); ++rank) {
      const uint3 a = place(n, clusters), b = place(rank, cluster);
      const uint3 index = {a.x * cluster.x + b.x, a.y * cluster.y + b.y, a.z * cluster.z + b.z};
      blocks[rank] = {index, (char*)poisoned(room)};
    }
    for (Thread& each : threads) each.shared_used = 0, each.done = false;
    run_cluster();
    for (Block& each : blocks) free(each.shared);
  }
  munmap(stacks, threads.size() * STACK_BYTES);
}

void* static_shared(size_t bytes) {
  const size_t start = current->shared_used;
  current->shared_used += (bytes + 15) / 16 * 16;
  require(current->shared_used <= UNASKED_SHARED_BYTES, "too much static shared memory");
  return current->block->shared + start;
}

unsigned char* dynamic_shared() { return (unsigned char*)current->block->shared; }
void sync_block() { wait(current->block->barrier, threads.size() / blocks.size()); }
void sync_threads(size_t count) { wait(current->block->partial, count); }
void sync_cluster() { wait(cluster_barrier, threads.size()); }
int lane() { return current->number % 32; }

unsigned long long shuffle(unsigned long long bits, int from) {
  Block& block = *current->block;
  const size_t first = current->number - lane();
  const size_t lanes = std::min<size_t>(32, threads.size() / blocks.size() - first);
  block.offered[current->number] = bits;
  wait(block.warps[first / 32], lanes);
  bits = size_t(from) < lanes ? block.offered[first + from] : ~0ull;
  wait(block.warps[first / 32], lanes);
  return bits;
}

void send(const void* mailbox, unsigned turn, int rank, void* to, const void* from, size_t bytes) {
  Block& other = blocks.at(rank);
  memcpy(other.shared + shared_offset(to), from, bytes);
  other.mail[{shared_offset(mailbox), turn}] += bytes, ++progress;
}

void receive(const void* mailbox, unsigned turn, size_t bytes) {
  while (current->block->mail[{shared_offset(mailbox), turn}] != bytes) yield();
  ++progress;
}

void* poisoned(size_t bytes) {
  void* start;
  require(!posix_memalign(&start, 16, bytes), "out of memory");
  return memset(start, 255, bytes);
}

Argument::Argument(const char* path, size_t misalignment) : path(path) {
  FILE* file = fopen(path, "rb");
  fseek(file, 0, SEEK_END), size = ftell(file), rewind(file);
  // Whole words, since an atomic update of a narrower element swaps the word around it.
  start = (char*)poisoned((misalignment + size + 3) / 4 * 4) + misalignment;
  require(fread(start, 1, size, file) == size, "an argument cannot be read");
  fclose(file);
}

Argument::~Argument() {
  FILE* file = fopen(path, "wb");
  fwrite(start, 1, size, file), fclose(file);
}

}  // namespace host

using host::device;

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t cudaGetDevice(int* number) { return *number = 0, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  if (name == cudaDevAttrComputeCapabilityMajor) *value = device("ARCH", 90) / 10;
  else if (name == cudaDevAttrComputeCapabilityMinor) *value = device("ARCH", 90) % 10;
  else if (name == cudaDevAttrMaxSharedMemoryPerBlockOptin) *value = device("SHARED", 227 << 10);
  else return cudaErrorInvalidValue;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void*) {
  found->ptxVersion = device("ARCH", 90);
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute name, int value) {
  if (name != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  host::shared_asked[function] = value;
  return size_t(value) <= device("SHARED", 227 << 10) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaOccupancyMaxActiveClusters(int* count, const void*, const cudaLaunchConfig_t* c) {
  *count = host::volume(c->gridDim) <= device("CLUSTER", 16);
  return cudaSuccess;
}
