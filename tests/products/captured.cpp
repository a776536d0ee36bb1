// Captures the first call of y = 2 * (a + 1) @ b. Prints its status and the wrong elements.
#include <cstdio>

#include "product.h"

int main() {
  const int M = 37, K = 53, N = 41;
  float *a, *b, *y;
  char* workspace;
  cudaMallocHost((void**)&a, M * K * sizeof(float));
  cudaMallocHost((void**)&b, K * N * sizeof(float));
  cudaMallocHost((void**)&y, M * N * sizeof(float));
  cudaMalloc((void**)&workspace, product_workspace_size(M, K, N) + 16);
  for (int i = 0; i < M * K; ++i) a[i] = i % 7;
  for (int i = 0; i < K * N; ++i) b[i] = i % 5;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  const cudaError_t status = product(a, b, y, M, K, N, workspace + 16, stream);
  if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&ready, graph, 0)) return 1;
  if (cudaGraphLaunch(ready, stream) || cudaStreamSynchronize(stream)) return 2;
  int wrong = 0;
  for (int i = 0; i < M * N; ++i) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += (a[i / N * K + k] + 1) * b[k * N + i % N];
    wrong += y[i] != 2 * sum;
  }
  printf("%s %d\n", cudaGetErrorName(status), wrong);
}
