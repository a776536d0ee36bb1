// A caller that has left an error behind runs a softmax of equal values, twice.
#include <cstdio>
#include <vector>

#include "softmax.h"

int main() {
  const size_t count = size_t(ROWS) * COLUMNS;
  void *x, *y, *workspace, *too_much;
  cudaMalloc(&x, 2 * count), cudaMalloc(&y, 2 * count);
  cudaMalloc(&workspace, softmax_workspace_size());
  cudaMemset(x, 0, 2 * count), cudaMemset(y, 0, 2 * count);
  cudaMalloc(&too_much, size_t(1) << 60);
  for (int call = 0; call < 2; ++call) puts(cudaGetErrorName(softmax(x, y, workspace, 0)));
  puts(cudaGetErrorName(cudaGetLastError()));
  std::vector<unsigned short> shares(count);
  cudaMemcpy(shares.data(), y, 2 * count, cudaMemcpyDeviceToHost);
  size_t right = 0;
  for (unsigned short bits : shares) right += bits == SHARE;
  printf("%zu\n", count - right);
}
