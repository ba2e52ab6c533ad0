/* A job that has been checked and copied into the form that back ends read, and what a back end
 * has to do with it. */
#ifndef GRAPH_TASK_H
#define GRAPH_TASK_H

#include <tanhd/run.h>

#include "graph/graph.h"

struct task {
    struct tanhd_graph graph;
    enum tanhd_loss loss;
    size_t rows, batch; /* batch <= rows */
    size_t member_count, weightings;
    struct member *members;
    float *features;    /* [rows][stride_of(inputs)] */
    float *labels;      /* [rows][stride_of(outputs)] */
    float *row_weights; /* [weightings][rows] */
};

/* A back end has room for a quarter more rows than it was opened with. */
static inline size_t task_most_rows(const struct task *task)
{
    return task->rows + task->rows / 4;
}

/* Returns a task that the caller releases with task_free(), or NULL. */
struct task *task_create(const struct tanhd_job *job, struct tanhd_error *err);
void task_free(struct task *task); /* Accepts NULL. */

/* Checks that the matrices fit the graph and each other. */
int task_check_shapes(const struct tanhd_graph *graph, const struct tanhd_matrix *features,
                      const struct tanhd_matrix *labels, struct tanhd_error *err);

/* Copies `count` rows from `first` on into [count][stride_of(columns)], leaving the padding. */
void matrix_copy_rows(const struct tanhd_matrix *matrix, size_t first, size_t count, float *padded);

/* A member's state is its parameters and Adam's two means, each in the padded layout. */
enum {
    STATE_PARAMETERS,
    STATE_MEAN,
    STATE_SQUARE,
    STATE_PARTS
};

static inline size_t state_size(const struct tanhd_graph *graph)
{
    return STATE_PARTS * graph->padded_size;
}

struct backend {
    /* Allocates all working memory, and says in `details` what it runs on. The task and the
     * details outlive the handle. NULL, with the reason in *err, if the task cannot run here. */
    void *(*open)(const struct task *task, const struct tanhd_options *options, char *details,
                  struct tanhd_error *err);
    void (*close)(void *handle);

    /* Takes the data and members to train on. They have the shape of those given to open(), with
     * up to its task_most_rows() and its `weightings`, and are in use until the next load(). */
    int (*load)(void *handle, const struct task *task, struct tanhd_error *err);

    /* Takes steps `first` to `first + steps - 1` for every member. If the back end has a wait(),
     * they may only be queued until that is called. */
    int (*advance)(void *handle, uint32_t first, uint32_t steps, struct tanhd_error *err);
    int (*wait)(void *handle, struct tanhd_error *err);

    /* Copy state_size() floats. */
    int (*read)(void *handle, size_t member, float *state, struct tanhd_error *err);
    int (*write)(void *handle, size_t member, const float *state, struct tanhd_error *err);

    /* Optional. Drops whatever was cached for this handle, because its results were wrong. */
    void (*drop_cache)(void *handle);
};

#endif
