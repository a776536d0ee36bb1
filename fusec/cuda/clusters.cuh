// How the blocks of a cluster exchange values. Built for less than sm_90, they cannot be launched.

//: sync_cluster
__device__ __forceinline__ void sync_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __trap();
#endif
}

//: Mailbox
// Counts the bytes that the cluster sends to this block. Two barriers take turns, since a block
// that is ahead may send its next values early.
struct Mailbox {
  unsigned barriers, turn;

  __device__ __forceinline__ unsigned barrier() const { return barriers + turn % 2 * 8; }
};

//: open_mailbox
__device__ __forceinline__ Mailbox open_mailbox(uint64* barriers) {
  const Mailbox box = {unsigned(__cvta_generic_to_shared(barriers)), 0};
#if __CUDA_ARCH__ >= 900
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%0 + 8], 1;"
                 "fence.mbarrier_init.release.cluster;" :: "r"(box.barriers) : "memory");
  }
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#else
  __trap();
#endif
  return box;
}

//: send
// To the same place in the shared memory of block `rank`.
template <class T> __device__ __forceinline__ void send(Mailbox box, int rank, T* to, T value) {
#if __CUDA_ARCH__ >= 900
  unsigned place = __cvta_generic_to_shared(to), barrier = box.barrier();
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(place) : "r"(rank));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(barrier) : "r"(rank));
  if constexpr (sizeof(T) == 8) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                 :: "r"(place), "l"(bits_of(value)), "r"(barrier) : "memory");
  } else {
    static_assert(sizeof(T) == 4);
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                 :: "r"(place), "r"(unsigned(bits_of(value))), "r"(barrier) : "memory");
  }
#endif
}

//: receive
// What it waits for is in its own shared memory. Acquiring for the cluster would empty L1.
__device__ __forceinline__ void receive(Mailbox& box, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(box.barrier()), "r"(bytes) : "memory");
  }
  asm volatile("{ .reg .pred done; again:"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "@!done bra again; }" :: "r"(box.barrier()), "r"(box.turn / 2 % 2) : "memory");
#endif
  ++box.turn;
}
