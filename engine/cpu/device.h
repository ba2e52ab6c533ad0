/* One CPU thread as a device for the executor. */
#ifndef CPU_DEVICE_H
#define CPU_DEVICE_H

#include "graph/executor.h"
#include "graph/task.h"

/* Enough rows to pay for fetching a wide layer's weights, and few enough to stay in cache. */
enum {
    PASS_ROWS = 256
};

struct cpu_device {
    const struct tanhd_graph *graph;
    const struct device_ops *ops;
    struct workspace workspace;
    float *memory;     /* What the workspace's offsets point into. */
    float *scratch;    /* For any one vector operation. */
    unsigned *offsets; /* For any one convolution's positions and taps. */
    float *gradient;   /* In the padded layout. */

    const float *parameters; /* Padded. All that a forward pass needs to be given. */

    /* While training, which is whenever there is a state. */
    const struct task *task;
    const struct member *member;
    float *state;
    uint32_t step, first_step;
    unsigned *drawn;     /* The rows of the pass that comes next. */
    unsigned *picked;    /* Those of this pass, if they are read in place. */
    unsigned *undecided; /* For drawing them. */
};

extern const struct device_ops cpu_reference_ops;

/* The NEON or AVX2 operations, or NULL on a processor that has neither. */
const struct device_ops *cpu_vector_ops(void);
const struct device_ops *cpu_fastest_ops(void);

/* The rows at a time that a device needs, to train on batches of this size. */
size_t cpu_pass_rows(const struct tanhd_graph *graph, size_t batch);

/* Prepares a device for up to `rows` rows at a time. The graph is borrowed. Release the device even
 * if this fails. */
int cpu_device_init(struct cpu_device *device, const struct tanhd_graph *graph,
                    const struct device_ops *ops, size_t rows, struct tanhd_error *err);
void cpu_device_release(struct cpu_device *device);

/* Runs the network on the rows at cpu_value(device, 0), and returns the rows of outputs. */
float *cpu_forward(struct cpu_device *device, const float *parameters, size_t rows);

/* Takes those of steps `first` to `first + steps - 1` that the member has not finished before. */
void cpu_train(struct cpu_device *device, const struct task *task, size_t member, float *state,
               uint32_t first, uint32_t steps);

/* For a graph of equations: the unweighted mean loss of all the task's rows. The device must have
 * room for them. */
double cpu_shooting_loss(struct cpu_device *device, const struct task *task, size_t member,
                         const float *parameters);

static inline float *cpu_value(const struct cpu_device *device, size_t value)
{
    return device->memory + device->workspace.values[value];
}

static inline float *cpu_delta(const struct cpu_device *device, size_t value)
{
    return device->memory + device->workspace.deltas[value];
}

/* Choose the rows of a pass, have their labels fetched into the cache, and return how many there
 * are: of the pass from slot `first` of a step's batch, or of the pass after this one. */
size_t cpu_draw_rows(struct cpu_device *device, uint32_t step, size_t first);
size_t cpu_draw_next(struct cpu_device *device, struct pass pass);

/* Copies the labels and scales of the `count` drawn rows into the workspace. */
void cpu_gather_labels(const struct cpu_device *device, size_t count);

/* Operations that the reference and the vector kernels share. */
void cpu_gather(void *device, struct pass pass);
void cpu_loss_gradient(void *device, struct pass pass);
void cpu_softmax(void *device, const struct node *node, struct pass pass);
void cpu_softmax_gradient(void *device, const struct node *node, struct pass pass);
void cpu_mix(void *device, struct mix mix, struct pass pass);
void cpu_update_statistics(const struct cpu_device *device);

/* Zeroes a convolution's gradient in a step's first pass, for the passes to add to. */
void cpu_start_conv_gradient(const struct cpu_device *device, const struct node *node,
                             struct pass pass);

/* A batchnorm makes (x - mean) * inverse of a channel: by the batch's statistics while training,
 * which must have been measured, and otherwise by the running ones. */
struct normalisation {
    float mean, inverse;
};

struct normalisation cpu_normalisation(const struct cpu_device *device, const struct node *node,
                                       size_t channel, struct pass pass);

void softmax(const float *scores, size_t count, float *probabilities);

#endif
