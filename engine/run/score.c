#include "run/score.h"

#include "cpu/device.h"
#include "support/support.h"

static double cross_entropy(const float *scores, const float *labels, size_t count)
{
    double top = scores[0], sum = 0, loss = 0;
    for (size_t i = 1; i < count; i++)
        top = fmax(top, scores[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(scores[i] - top);
    const double log_total = top + log(sum);
    for (size_t i = 0; i < count; i++)
        loss += labels[i] * (log_total - scores[i]);
    return loss;
}

static double row_loss(const struct task *task, size_t member, const float *outputs,
                       const float *labels)
{
    const size_t count = tanhd_graph_outputs(&task->graph);
    if (task->loss == TANHD_CROSS_ENTROPY)
        return cross_entropy(outputs, labels, count);
    const double limit = task->members[member].error_limit;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double error = fabs((double)outputs[i] - labels[i]);
        sum += error > limit ? limit * (error - limit / 2) : error * error / 2;
    }
    return (task->loss == TANHD_SQUARED ? 2 * sum : sum) / (double)count;
}

/* Starting states belong to the task's own stretches, so no others can be scored. */
static int score_stretches(const struct task *task, size_t member, const float *parameters,
                           const struct tanhd_matrix *features, double *loss,
                           struct tanhd_error *err)
{
    if (features->rows != task->rows)
        return fail_with(err, TANHD_INVALID, "equations are scored on the stretches of their job");
    struct cpu_device device;
    const int result = cpu_device_init(&device, &task->graph, cpu_fastest_ops(), task->rows, err);
    if (result == 0)
        *loss = cpu_shooting_loss(&device, task, member, parameters);
    cpu_device_release(&device);
    return result;
}

int score_member(const struct task *task, size_t member, const float *parameters,
                 const struct tanhd_matrix *features, const struct tanhd_matrix *labels,
                 double *loss, struct tanhd_error *err)
{
    if (tanhd_graph_is_dynamic(&task->graph))
        return score_stretches(task, member, parameters, features, loss, err);
    struct cpu_device device;
    const int result = cpu_device_init(&device, &task->graph, cpu_fastest_ops(),
                                       smaller(features->rows, PASS_ROWS), err);
    const size_t stride = stride_of(labels->columns);
    double sum = 0;
    for (size_t first = 0; result == 0 && first < features->rows; first += device.workspace.rows) {
        const size_t rows = smaller(device.workspace.rows, features->rows - first);
        float *wanted = device.memory + device.workspace.labels;
        matrix_copy_rows(features, first, rows, cpu_value(&device, 0));
        matrix_copy_rows(labels, first, rows, wanted);
        const float *outputs = cpu_forward(&device, parameters, rows);
        for (size_t r = 0; r < rows; r++)
            sum += row_loss(task, member, outputs + r * stride, wanted + r * stride);
    }
    cpu_device_release(&device);
    *loss = sum / (double)features->rows;
    return result;
}
