// Runs a generated kernel from a CUDA graph, and checks its result on the CPU.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "row_shares.h"

static void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(2);
  }
}

static void* allocate(size_t bytes) {
  void* address = nullptr;
  check(cudaMalloc(&address, bytes));
  return address;
}

static std::vector<float> download(const float* from, size_t count) {
  std::vector<float> values(count);
  check(cudaMemcpy(values.data(), from, count * sizeof(float), cudaMemcpyDeviceToHost));
  return values;
}

static bool is_close(float got, double wanted) { return std::abs(got - wanted) <= 1e-4 * wanted; }

// The number of wrong elements.
static int run(int64_t rows, int64_t columns) {
  const float temperature = 0.7f;
  std::vector<float> input(rows * columns);
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  for (float& value : input) value = normal(generator);

  const size_t bytes = input.size() * sizeof(float);
  auto* x = static_cast<float*>(allocate(bytes));
  auto* shares = static_cast<float*>(allocate(bytes));
  auto* totals = static_cast<float*>(allocate(columns * sizeof(float)));
  void* workspace = allocate(row_shares_workspace_size(rows, columns));

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t launches;
  check(cudaStreamCreate(&stream));
  check(cudaMemcpyAsync(x, input.data(), bytes, cudaMemcpyHostToDevice, stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(row_shares(x, temperature, shares, totals, rows, columns, workspace, stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&launches, graph));
  check(cudaGraphLaunch(launches, stream));
  check(cudaStreamSynchronize(stream));

  const auto got_shares = download(shares, input.size()), got_totals = download(totals, columns);
  std::vector<double> wanted_totals(columns);
  int wrong = 0;
  for (int64_t start = 0; start < rows * columns; start += columns) {
    double sum = 0;
    for (int64_t j = 0; j < columns; ++j) sum += std::exp(input[start + j] / temperature);
    for (int64_t j = 0; j < columns; ++j) {
      const double share = std::exp(input[start + j] / temperature) / sum;
      wrong += !is_close(got_shares[start + j], share);
      wanted_totals[j] += share;
    }
  }
  for (int64_t j = 0; j < columns; ++j) wrong += !is_close(got_totals[j], wanted_totals[j]);

  check(cudaGraphExecDestroy(launches));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
  for (void* address : std::vector<void*>{x, shares, totals, workspace}) check(cudaFree(address));
  std::printf("%ld x %ld: %d wrong\n", long(rows), long(columns), wrong);
  return wrong;
}

int main() {
  int wrong = run(4096, 1024);  // the sizes that it is tuned for
  wrong += run(333, 1001);      // and others
  wrong += run(3, 70001);
  return wrong != 0;
}
