/* Calls that are refused before anything reaches a GPU. */
#include <stdio.h>

#include "exchange16.h"
#include "relu.h"

int main(void) {
  static _Alignas(16) float x[4];
  puts(cudaGetErrorName(relu(x, x, x, 1, 1.0f, x, x, -1, 4, x, 0)));  /* a negative size */
  puts(cudaGetErrorName(relu(NULL, x, x, 1, 1.0f, x, x, 1, 4, x, 0)));
  puts(cudaGetErrorName(exchange16(x + 1, x, NULL, 0))); /* misaligned */
  return (int)exchange16_workspace_size();
}
