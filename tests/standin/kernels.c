/* The stand-in GPU's kernels and matrix product, on the CPU. They take the real kernels' arguments,
 * so they test what the host passes; only a real GPU tests the kernels themselves. */
#include <stdlib.h>
#include <string.h>

#include "cpu/device.h"
#include "cuda/gemm.h"
#include "kernels/fused_plan.h"
#include "share.h"
#include "standin.h"
#include "support/support.h"

/* Fills the start of a structure from the initialiser in a kernel's source. */
static void read_ints(const char *source, void *structure)
{
    for (char *at = strchr(source, '{') + 1; *at != '}'; at += strlen(", "))
        structure = mempcpy(structure, &(int){(int)strtol(at, &at, 10)}, sizeof(int));
}

static struct task task_on(struct gpu_task arrays, unsigned batch)
{
    const struct member *members = as_pointer(arrays.members);
    return (struct task){
        .rows = members[0].rows,
        .batch = batch,
        .members = as_pointer(arrays.members),
        .features = as_pointer(arrays.features),
        .labels = as_pointer(arrays.labels),
        .row_weights = as_pointer(arrays.row_weights),
    };
}

static void train_members(const struct task *task, float *states, size_t members, unsigned first,
                          unsigned steps)
{
    struct cpu_device device;
    struct tanhd_error err;
    if (cpu_device_init(&device, &task->graph, cpu_fastest_ops(),
                        cpu_pass_rows(&task->graph, task->batch), &err) < 0)
        abort();
    for (size_t member = 0; member < members; member++)
        cpu_train(&device, task, member, states + member * state_size(&task->graph), first,
                  standin_has_fault("wrong-numbers") ? steps - 1 : steps);
    cpu_device_release(&device);
}

static void train(const void *context)
{
    const struct standin_launch *launch = context;
    const struct fused_arguments *a = (const void *)launch->arguments;
    struct fused_plan plan = {0};
    read_ints(launch->source, &plan);
    struct task task = task_on(a->task, a->batch);
    task.graph.inputs = (size_t)plan.layers[0].inputs;
    task.loss = plan.classifies ? TANHD_CROSS_ENTROPY : TANHD_HUBER;
    for (size_t i = 0; i < (size_t)plan.layer_count; i++) {
        const size_t outputs = (size_t)plan.layers[i].outputs;
        graph_add(&task.graph, (struct node){.kind = NODE_DENSE,
                                             .layer = i,
                                             .source = i,
                                             .outputs = outputs,
                                             .units = outputs,
                                             .fan = graph_width(&task.graph, i),
                                             .activation = plan.layers[i].activation});
    }
    train_members(&task, as_pointer(a->task.states), launch->grid[1], a->first_step, a->steps);
}

/* Only marks the step, and leaves all the work to update_equations(). */
static void integrate_segments(const void *context)
{
    const struct standin_launch *launch = context;
    const struct shooting_arguments *a = (const void *)launch->arguments;
    *(unsigned *)as_pointer(a->memory) = a->step + 1;
}

static void update_equations(const void *context)
{
    const struct standin_launch *launch = context;
    const struct shooting_arguments *a = (const void *)launch->arguments;
    if (*(unsigned *)as_pointer(a->memory) != a->step + 1)
        abort();
    struct task task = task_on(a->task, a->batch);
    read_ints(launch->source, &task.graph.dynamics.system);
    task.graph.dynamics.numbers = a->numbers;
    graph_set_segments(&task.graph, task.rows, a->length);
    train_members(&task, as_pointer(a->task.states), launch->grid[1], a->step, 1);
}

static void gather(struct share s)
{
    const struct blas_operation *op = s.op;
    const struct blas_plan *plan = s.plan;
    const float *features = as_pointer(s.a->task.features), *labels = as_pointer(s.a->task.labels);
    const struct batch batch = batch_at(s.member, plan->batch, *s.step);
    for (size_t r = 0; r < s.a->rows; r++) {
        const size_t row = batch_row(&batch, s.a->first + (unsigned)r);
        memcpy(s.memory + op->values + r * op->stride, features + row * op->stride,
               op->width * sizeof(float));
        memcpy(s.memory + plan->labels + r * plan->label_stride, labels + row * plan->label_stride,
               plan->label_width * sizeof(float));
        s.memory[plan->row_scales + r] =
            row_scale(s.member, as_pointer(s.a->task.row_weights), (unsigned)row);
    }
}

static float activate(unsigned activation, float z)
{
    const float results[] = {z, tanhf(z), fmaxf(z, 0), 1 / (1 + expf(-z))};
    return results[activation];
}

static void finish(struct share s, bool adds_biases)
{
    const struct blas_operation *op = s.op;
    for (size_t r = 0; r < s.a->rows; r++) {
        float *y = s.memory + op->values + r * op->stride;
        for (size_t o = 0; o < op->width; o++)
            y[o] = activate(op->activation, y[o] + (adds_biases ? s.state[op->biases + o] : 0));
    }
}

static void finish_dense(struct share s)
{
    finish(s, s.a->adds_biases);
}

static void thin_dense(struct share s)
{
    const struct blas_operation *op = s.op;
    standin_multiply(&(struct standin_product){
        .m = op->width,
        .n = s.a->rows,
        .k = op->source_width,
        .count = 1,
        .matrices = {s.state + op->weights, s.memory + op->source, s.memory + op->values},
        .strides = {op->weight_stride, op->source_stride, op->stride},
        .transposed = {true, false},
    });
    finish(s, true);
}

static void thin_weight_gradient(struct share s)
{
    const struct blas_operation *op = s.op;
    standin_multiply(&(struct standin_product){
        .m = op->source_width,
        .n = op->width,
        .k = s.a->rows,
        .count = 1,
        .matrices = {s.memory + op->source, s.memory + op->deltas, last_slice(s)},
        .keep = s.a->first > 0 ? 1.0F : 0.0F,
        .strides = {op->source_stride, op->stride, op->weight_stride},
        .transposed = {false, true},
    });
}

static void thin_source_gradient(struct share s)
{
    const struct blas_operation *op = s.op;
    standin_multiply(&(struct standin_product){
        .m = op->source_width,
        .n = s.a->rows,
        .k = op->width,
        .count = 1,
        .matrices = {s.state + op->weights, s.memory + op->deltas, s.memory + op->source_deltas},
        .strides = {op->weight_stride, op->stride, op->source_stride},
    });
}

static void loss_gradient(struct share s)
{
    const struct blas_operation *op = s.op;
    const float limit = s.member->error_limit;
    for (size_t r = 0, at = 0; r < s.a->rows; r++, at += op->stride) {
        float *delta = memcpy(s.memory + op->deltas + at, s.memory + op->values + at,
                              op->width * sizeof(float));
        if (s.plan->classifies)
            softmax(delta, op->width, delta);
        for (size_t o = 0; o < op->width; o++)
            delta[o] = s.memory[s.plan->row_scales + r] *
                       fminf(fmaxf(delta[o] - s.memory[s.plan->labels + at + o], -limit), limit);
    }
    *s.step += s.a->first + s.a->rows == s.plan->batch;
}

static void apply_slopes(struct share s)
{
    const struct blas_operation *op = s.op;
    for (size_t at = 0; at < (size_t)s.a->rows * op->stride; at++)
        s.memory[op->deltas + at] *= slope_at((int)op->activation, s.memory[op->values + at]);
}

static void bias_gradient(struct share s)
{
    const struct blas_operation *op = s.op;
    float *sums = last_slice(s);
    if (s.a->first == 0)
        memset(sums, 0, op->units * sizeof *sums);
    for (size_t r = 0; r < s.a->rows; r++)
        for (size_t i = 0; i < op->width; i++)
            sums[i % op->units] += s.memory[op->deltas + r * op->stride + i];
}

static struct share share_of(const struct blas_arguments *a, const struct blas_plan *plan, size_t i)
{
    return (struct share){
        .a = a,
        .plan = plan,
        .member = (const struct member *)as_pointer(a->task.members) + i,
        .memory = (float *)as_pointer(a->memory) + i * plan->member_floats,
        .state = (float *)as_pointer(a->task.states) + i * STATE_PARTS * plan->padded_size,
        .step = (unsigned *)as_pointer(a->steps) + i * plan->slices,
    };
}

/* Stands for batchnorm's kernels too. */
static void operate_on_rows(const void *context)
{
    static void (*const of_dense[BLAS_CONV_WEIGHT_GRADIENT + 1])(struct share) = {
        [BLAS_GATHER] = gather,
        [BLAS_FINISH_DENSE] = finish_dense,
        [BLAS_THIN_DENSE] = thin_dense,
        [BLAS_LOSS_GRADIENT] = loss_gradient,
        [BLAS_APPLY_SLOPES] = apply_slopes,
        [BLAS_THIN_SOURCE_GRADIENT] = thin_source_gradient,
        [BLAS_BIAS_GRADIENT] = bias_gradient,
        [BLAS_THIN_WEIGHT_GRADIENT] = thin_weight_gradient,
    };
    const struct standin_launch *launch = context;
    const struct blas_arguments *a = (const void *)launch->arguments;
    struct blas_plan plan = {0};
    read_ints(launch->source, &plan);
    for (size_t member = 0; member < launch->grid[2]; member++) {
        struct share s = share_of(a, &plan, member);
        for (s.op = plan.operations; s.op < plan.operations + plan.operation_count; s.op++)
            if (s.op->leader == a->operation)
                (of_dense[s.op->kind] ? of_dense[s.op->kind] : standin_layer)(s);
    }
}

static void update_range(struct share s, const struct blas_range *range)
{
    const size_t size = s.plan->padded_size, slices = range->is_sliced ? s.plan->slices : 1;
    const struct adam_step adam = adam_step_at(s.member, *s.step - 1);
    for (size_t i = range->first; i < range->end; i++) {
        float gradient = 0;
        for (size_t slice = 0; slice < slices; slice++)
            gradient += s.memory[range->gradient + slice * s.plan->slice_floats + i - range->first];
        if (i < s.plan->first_statistic)
            adam_update(s.state + i, s.state + size + i, s.state + 2 * size + i, gradient, &adam,
                        i < s.plan->first_bias ? adam.shrink : 1);
        else
            s.state[i] = running_average(s.state[i], gradient);
    }
}

static void update(const void *context)
{
    const struct standin_launch *launch = context;
    const struct blas_update_arguments *arguments = (const void *)launch->arguments;
    struct blas_plan plan = {0};
    read_ints(launch->source, &plan);
    for (size_t member = 0; member < launch->grid[2]; member++) {
        const struct share s = share_of(&arguments->common, &plan, member);
        if (steps_to_take(s.member, *s.step - 1, 1) > 0)
            for (size_t i = 0; i < launch->grid[1]; i++)
                update_range(s, &arguments->ranges[i]);
    }
}

const struct standin_kernel *standin_find_kernel(const char *name)
{
    static const struct standin_kernel kernels[] = {
        {"train", train, sizeof(struct fused_arguments)},
        {"integrate_segments", integrate_segments, sizeof(struct shooting_arguments)},
        {"update_equations", update_equations, sizeof(struct shooting_arguments)},
        {"operate_on_rows", operate_on_rows, sizeof(struct blas_arguments)},
        {"batchnorm", operate_on_rows, sizeof(struct blas_arguments)},
        {"batchnorm_gradient", operate_on_rows, sizeof(struct blas_arguments)},
        {"update", update, sizeof(struct blas_update_arguments)},
    };
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (strcmp(kernels[i].name, name) == 0)
            return &kernels[i];
    return NULL;
}

static float *element(const struct standin_product *p, int matrix, long index, long row,
                      long column)
{
    const bool transposed = matrix < 2 && p->transposed[matrix];
    return p->matrices[matrix] + index * p->batch_strides[matrix] +
           (transposed ? row * p->strides[matrix] + column : column * p->strides[matrix] + row);
}

void standin_multiply(const void *product)
{
    const struct standin_product *p = product;
    for (long at = 0; at < p->count * p->m * p->n; at++) {
        const long index = at / (p->m * p->n), row = at % p->m, column = at / p->m % p->n;
        float *c = element(p, 2, index, row, column), sum = p->keep != 0 ? *c : 0;
        for (long i = 0; i < p->k; i++)
            sum += *element(p, 0, index, row, i) * *element(p, 1, index, i, column);
        *c = sum + (p->bias ? p->bias[index * p->bias_batch_stride + row] : 0);
    }
}
