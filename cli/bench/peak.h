/* The most that one core can do, as a yardstick for the CPU kernels. */
#ifndef BENCH_PEAK_H
#define BENCH_PEAK_H

/* Multiply-adds of floats a second, in the instructions that the vector kernels use; or 0 on a
 * processor that has none. Takes about a tenth of a second. */
double peak_multiply_adds(void);

#endif
