#include "graph/task.h"

#include <stdlib.h>

#include "support/support.h"

int task_check_shapes(const struct tanhd_graph *graph, const struct tanhd_matrix *features,
                      const struct tanhd_matrix *labels, struct tanhd_error *err)
{
    if (!features->values || !labels->values || features->rows == 0)
        return fail_with(err, TANHD_INVALID, "there are no rows");
    if (features->rows != labels->rows)
        return fail_with(err, TANHD_INVALID, "%zu rows of features but %zu of labels",
                         features->rows, labels->rows);
    if (features->rows > INT32_MAX)
        return fail_with(err, TANHD_INVALID, "%zu rows pass the limit of %d", features->rows,
                         INT32_MAX);
    if (features->columns != graph->inputs)
        return fail_with(err, TANHD_INVALID, "%zu features for a network with %zu inputs",
                         features->columns, graph->inputs);
    if (labels->columns != tanhd_graph_outputs(graph))
        return fail_with(err, TANHD_INVALID, "%zu labels a row for a network with %zu outputs",
                         labels->columns, tanhd_graph_outputs(graph));
    return 0;
}

void matrix_copy_rows(const struct tanhd_matrix *matrix, size_t first, size_t count, float *padded)
{
    for (size_t r = first; r < first + count; r++, padded += stride_of(matrix->columns)) {
        const float *row = matrix->values + (ptrdiff_t)r * matrix->row_stride;
        for (size_t c = 0; c < matrix->columns; c++)
            padded[c] = row[(ptrdiff_t)c * matrix->column_stride];
    }
}

static bool is_amount(float x)
{
    return isfinite(x) && x >= 0;
}

static int check_job(const struct tanhd_job *job, struct tanhd_error *err)
{
    if (!job->graph || !job->members)
        return fail_with(err, TANHD_INVALID, "a job needs a graph and members");
    if ((unsigned)job->loss > TANHD_CROSS_ENTROPY)
        return fail_with(err, TANHD_INVALID, "unknown loss %d", (int)job->loss);
    if (job->batch == 0)
        return fail_with(err, TANHD_INVALID, "the batch size must be at least 1");
    if (task_check_shapes(job->graph, &job->features, &job->labels, err) < 0 ||
        graph_check_members(job->graph, job->member_count, TANHD_MAX_RUN_MEMBERS, err) < 0)
        return -1;
    if (tanhd_graph_is_dynamic(job->graph) &&
        (job->loss == TANHD_CROSS_ENTROPY || job->features.rows != job->graph->dynamics.segments))
        return fail_with(err, TANHD_INVALID,
                         "equations are trained by the job of tanhd_shooting_job(), with a squared "
                         "or Huber loss");
    if (graph_has_batchnorm(job->graph) && smaller(job->batch, job->features.rows) < 2)
        return fail_with(err, TANHD_INVALID, "batchnorm needs a batch of at least 2 rows");
    for (size_t i = 0; i < job->member_count; i++) {
        const struct tanhd_member *member = &job->members[i];
        if (!is_amount(member->rate) || !is_amount(member->final_rate) || !is_amount(member->decay))
            return fail_with(err, TANHD_INVALID,
                             "member %zu: rates and decay must be finite and at least 0", i);
        if (job->loss == TANHD_HUBER && !(member->threshold > 0))
            return fail_with(err, TANHD_INVALID, "member %zu: the Huber threshold must be above 0",
                             i);
        for (size_t r = 0; member->row_weights && r < job->features.rows; r++)
            if (!is_amount(member->row_weights[r]))
                return fail_with(err, TANHD_INVALID,
                                 "member %zu: the weight of row %zu must be finite and at least 0",
                                 i, r);
    }
    return 0;
}

static int check_finite(const float *padded, size_t rows, size_t columns, const char *what,
                        struct tanhd_error *err)
{
    for (size_t r = 0; r < rows; r++, padded += stride_of(columns))
        for (size_t c = 0; c < columns; c++)
            if (!isfinite(padded[c]))
                return fail_with(err, TANHD_INVALID,
                                 "%s %zu of row %zu is not a finite 32-bit number", what, c, r);
    return 0;
}

static int check_probabilities(const float *padded, size_t rows, size_t columns,
                               struct tanhd_error *err)
{
    for (size_t r = 0; r < rows; r++, padded += stride_of(columns)) {
        double sum = 0;
        for (size_t c = 0; c < columns; c++)
            sum += padded[c];
        if (fabs(sum - 1) > 1e-4)
            return fail_with(err, TANHD_INVALID,
                             "the labels of row %zu sum to %g; cross-entropy needs 1", r, sum);
    }
    return 0;
}

static int copy_data(struct task *task, const struct tanhd_job *job, struct tanhd_error *err)
{
    const size_t inputs = job->features.columns, outputs = job->labels.columns;
    task->features = new_floats(task->rows * stride_of(inputs));
    task->labels = new_floats(task->rows * stride_of(outputs));
    if (!task->features || !task->labels)
        return fail_no_memory(err);
    matrix_copy_rows(&job->features, 0, task->rows, task->features);
    matrix_copy_rows(&job->labels, 0, task->rows, task->labels);
    if (check_finite(task->features, task->rows, inputs, "feature", err) < 0 ||
        check_finite(task->labels, task->rows, outputs, "label", err) < 0)
        return -1;
    if (task->loss == TANHD_CROSS_ENTROPY)
        return check_probabilities(task->labels, task->rows, outputs, err);
    return 0;
}

static struct member lower_member(const struct task *task, const struct tanhd_member *member)
{
    const size_t averaged =
        task->loss == TANHD_CROSS_ENTROPY ? 1 : tanhd_graph_outputs(&task->graph);
    return (struct member){
        .key = hash32(hash32((unsigned)member->seed + 1) ^ (unsigned)(member->seed >> 32)),
        .rows = (unsigned)task->rows,
        .steps = member->steps,
        .weighting = -1,
        .rate = member->rate,
        .final_rate = member->final_rate,
        .decay = member->decay,
        .loss_scale = (task->loss == TANHD_SQUARED ? 2.0F : 1.0F) / (float)(task->batch * averaged),
        .error_limit = task->loss == TANHD_HUBER ? member->threshold : INFINITY,
    };
}

static int copy_members(struct task *task, const struct tanhd_job *job, struct tanhd_error *err)
{
    task->members = calloc(task->member_count, sizeof *task->members);
    if (!task->members)
        return fail_no_memory(err);
    for (size_t i = 0; i < task->member_count; i++) {
        task->members[i] = lower_member(task, &job->members[i]);
        if (job->members[i].row_weights)
            task->members[i].weighting = (int)task->weightings++;
    }
    task->row_weights = new_floats(task->weightings * task->rows);
    if (!task->row_weights)
        return fail_no_memory(err);
    float *weight = task->row_weights;
    for (size_t i = 0; i < task->member_count; i++)
        for (size_t r = 0; job->members[i].row_weights && r < task->rows; r++)
            *weight++ = job->members[i].row_weights[r];
    return 0;
}

struct task *task_create(const struct tanhd_job *job, struct tanhd_error *err)
{
    if (check_job(job, err) < 0)
        return NULL;
    struct task *task = calloc_or_fail(1, sizeof *task, err);
    if (!task)
        return NULL;
    task->graph = *job->graph;
    task->loss = job->loss;
    if (task->loss == TANHD_CROSS_ENTROPY)
        graph_imply_softmax(&task->graph);
    task->rows = job->features.rows;
    task->batch = smaller(job->batch, task->rows);
    task->member_count = job->member_count;
    if (copy_data(task, job, err) < 0 || copy_members(task, job, err) < 0) {
        task_free(task);
        return NULL;
    }
    return task;
}

void task_free(struct task *task)
{
    if (!task)
        return;
    free(task->members);
    free(task->features);
    free(task->labels);
    free(task->row_weights);
    free(task);
}
