// Heat spreading along a rod, with OpenMP's offload and again on the CPU. Integers make the results exact.
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 2000, STEPS = 3 };

static long spread(int *heat, int on_gpu) {
  int next[CELLS];
  long total = 0;
#pragma omp target data map(tofrom : heat[ : CELLS]) map(alloc : next) if (on_gpu)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for if (target : on_gpu)
    for (int cell = 0; cell < CELLS; cell++)
      next[cell] = (heat[(cell + CELLS - 1) % CELLS] + 2 * heat[cell] + heat[(cell + 1) % CELLS]) / 4;
#pragma omp target teams distribute parallel for reduction(+ : total) map(tofrom : total) if (target : on_gpu)
    for (int cell = 0; cell < CELLS; cell++) total += heat[cell] = next[cell];
  }
  return total;
}

int main(void) {
  // Without a device, OpenMP would run every target region on the CPU.
  int is_host = 1;
#pragma omp target map(tofrom : is_host)
  is_host = omp_is_initial_device();
  static int found[CELLS], expected[CELLS];
  for (int cell = 0; cell < CELLS; cell++) found[cell] = expected[cell] = cell * cell % 1009;
  int agrees = !is_host && spread(found, 1) == spread(expected, 0) && !memcmp(found, expected, sizeof found);
  puts(agrees ? "passed" : is_host ? "no kernel ran" : "the results differ");
  return !agrees;
}
