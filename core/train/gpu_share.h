/* Holds this process to its share of the GPU's time. Any thread may use it.
 *
 * The GPU counts as busy while any thread has work on it, so jobs that run side by side share their
 * time. That builds up a debt of rest, which all idle time pays off. So the work that a round does
 * on the CPU counts as rest, and a thread sleeps only if that has been too little. */
#ifndef TRAIN_GPU_SHARE_H
#define TRAIN_GPU_SHARE_H

/* A launch is kept this short because other programs' work waits behind it. */
#define GPU_SLICE_SECONDS 0.004

/* Call these around each stretch of work. The first may sleep. `share` is above 0, and below 1. */
void gpu_share_begin(double share);
void gpu_share_end(double share);

/* Seconds on the monotonic clock. */
double runner_clock(void);

#endif
