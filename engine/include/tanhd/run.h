/* Training a population of networks of one shape with AdamW.
 *
 * Zero is the default of every optional field here, also of any added later: fill these
 * structures with an initialiser. */
#ifndef TANHD_RUN_H
#define TANHD_RUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/error.h>
#include <tanhd/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fastest first, which is the order to try them in. */
enum tanhd_backend {
    TANHD_CUDA_FUSED,
    TANHD_CUDA_BLAS,
    TANHD_CPU_VECTOR, /* "cpu-neon" or "cpu-avx2" */
    TANHD_CPU_REFERENCE,
    TANHD_BACKENDS,
};

const char *tanhd_backend_name(enum tanhd_backend backend);
bool tanhd_backend_is_gpu(enum tanhd_backend backend);

/* Of the GPU in its present power mode, or 0 if none works. This starts its driver. */
size_t tanhd_gpu_multiprocessors(void);

/* Element (r, c) is values[r * row_stride + c * column_stride]. Strides may be negative. */
struct tanhd_matrix {
    const float *values;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride;
};

/* Each is a mean over rows. With e = output - label, the first two are also means over outputs. */
enum tanhd_loss {
    TANHD_SQUARED,       /* e^2 */
    TANHD_HUBER,         /* e^2 / 2 up to the member's threshold d, then d (|e| - d / 2) */
    TANHD_CROSS_ENTROPY, /* Of the outputs' softmax, against labels that sum to 1 in each row. */
};

struct tanhd_member {
    uint64_t seed; /* Decides the starting parameters and the order of the rows. */
    float rate;    /* The learning rate of the first step. */

    /* With `steps`, the rate moves in a line to `final_rate`, and after that many steps the member
     * rests while the others go on. Without, the rate is constant and the member never rests. */
    uint32_t steps;
    float final_rate;

    float decay;              /* Each step shrinks weights, but not biases, by rate * decay. */
    float threshold;          /* For TANHD_HUBER. */
    const float *row_weights; /* A factor on each row's loss, or NULL for all 1. */
};

struct tanhd_job {
    const struct tanhd_graph *graph;
    struct tanhd_matrix features, labels; /* Finite, one row for each example. */
    enum tanhd_loss loss;
    size_t batch; /* Rows in a step; all of them if there are no more than this. */
    const struct tanhd_member *members;
    size_t member_count;
};

struct tanhd_options {
    unsigned threads;         /* At most this many CPU threads; 0 is 1. */
    bool fp32;                /* Do not use TF32 on a GPU that has it. */
    const char *kernel_cache; /* A folder for compiled kernels, made if missing; NULL for none. */
    size_t max_shared_memory; /* Bytes a GPU block may use, if less than the GPU's own limit. */
};

/* One member's progress. Each array holds tanhd_graph_parameters() floats. */
struct tanhd_state {
    float *parameters;
    float *mean, *square; /* Adam's running means of the gradient and of its square. Optional. */
};

struct tanhd_run; /* Use a run from one thread at a time. */

/* Returns a run at step 0 that the caller releases with tanhd_run_close(), or NULL with the reason
 * why `backend` will not do. The job is copied, graph and data too. `options` may be NULL. */
struct tanhd_run *tanhd_run_open(const struct tanhd_job *job, enum tanhd_backend backend,
                                 const struct tanhd_options *options, struct tanhd_error *err);
void tanhd_run_close(struct tanhd_run *run); /* Accepts NULL. */

/* Whether the run can take on this job: one with the graph, loss, batch and number of members that
 * it was opened for, and with no more than a quarter more rows and row weights. */
bool tanhd_run_fits(const struct tanhd_run *run, const struct tanhd_job *job);

/* Makes the run what tanhd_run_open() would give for a job that fits. On a GPU that is far quicker,
 * since the kernel, the memory and the self-test stand. After a failure, close the run. */
int tanhd_run_restart(struct tanhd_run *run, const struct tanhd_job *job, struct tanhd_error *err);

/* From now on each member learns only its own part of the rows: of n equal parts, member m gets
 * part m. So one run can train networks of one shape on different data. Each part must hold a
 * batch, and no member may have row weights. After a failure, close the run. */
int tanhd_run_split_rows(struct tanhd_run *run, struct tanhd_error *err);

/* Starts the GPU's driver, which takes a good part of a second, so that the first tanhd_run_open()
 * need not. Call it on a thread that has the time. A failure shows when a run is opened. */
void tanhd_gpu_wake(void);

/* Trains every member for `steps` more steps, and sleeps until a GPU has done so. Advancing by a
 * and then by b gives the same bits as advancing by a + b. After a failure, close the run. */
int tanhd_run_advance(struct tanhd_run *run, uint32_t steps, struct tanhd_error *err);

/* The same without the sleep, so that a GPU goes from one short launch straight to the next. The
 * next call on the run must be this or tanhd_run_advance(), which may report its failure. */
int tanhd_run_queue(struct tanhd_run *run, uint32_t steps, struct tanhd_error *err);

/* Writes each member's unweighted loss on the given rows to losses[member]. */
int tanhd_run_score(struct tanhd_run *run, const struct tanhd_matrix *features,
                    const struct tanhd_matrix *labels, double *losses, struct tanhd_error *err);

/* Copy a member's state out or in. Setting without `mean` and `square` makes them zero. */
int tanhd_run_get(struct tanhd_run *run, size_t member, const struct tanhd_state *state,
                  struct tanhd_error *err);
int tanhd_run_set(struct tanhd_run *run, size_t member, const struct tanhd_state *state,
                  struct tanhd_error *err);

/* The steps taken so far. Seeking to it, after setting every member, resumes another run. */
uint32_t tanhd_run_step(const struct tanhd_run *run);
void tanhd_run_seek(struct tanhd_run *run, uint32_t step);

/* For people: the hardware, precision and libraries in use, and any slower path that had to be
 * taken. Valid as long as the run. */
const char *tanhd_run_details(const struct tanhd_run *run);

#ifdef __cplusplus
}
#endif

#endif
