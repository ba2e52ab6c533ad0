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

static void gather_share(struct share s)
{
    const struct blas_arguments *a = s.a;
    const float *features = as_pointer(a->task.features), *labels = as_pointer(a->task.labels);
    const float *weights = as_pointer(a->task.row_weights);
    const struct batch batch = batch_at(s.member, a->batch, *s.step);
    for (size_t r = 0; r < a->rows; r++) {
        const size_t row = batch_row(&batch, a->first + (unsigned)r);
        memcpy(s.memory + a->values + r * a->stride, features + row * a->stride,
               a->width * sizeof(float));
        memcpy(s.memory + a->labels + r * a->label_stride, labels + row * a->label_stride,
               a->label_width * sizeof(float));
        s.memory[a->row_scales + r] =
            s.member->loss_scale *
            (s.member->weighting < 0 ? 1
                                     : weights[(size_t)s.member->weighting * s.member->rows + row]);
    }
}

static float activate(unsigned activation, float z)
{
    const float results[] = {z, tanhf(z), fmaxf(z, 0), 1 / (1 + expf(-z))};
    return results[activation];
}

static void finish_dense_share(struct share s)
{
    const struct blas_arguments *a = s.a;
    for (size_t r = 0; r < a->rows; r++) {
        float *y = s.memory + a->values + r * a->stride;
        for (size_t o = 0; o < a->width; o++)
            y[o] = activate(a->activation, y[o] + (a->add_biases ? s.state[a->biases + o] : 0));
    }
}

static void thin_dense_share(struct share s)
{
    struct blas_arguments a = *s.a;
    standin_multiply(&(struct standin_product){
        .m = a.width,
        .n = a.rows,
        .k = a.source_width,
        .count = 1,
        .matrices = {s.state + a.weights, s.memory + a.source, s.memory + a.values},
        .strides = {a.source_stride, a.source_stride, a.stride},
        .transposed = {true, false},
    });
    a.add_biases = true;
    s.a = &a;
    finish_dense_share(s);
}

static void loss_gradient_share(struct share s)
{
    const struct blas_arguments *a = s.a;
    const float limit = s.member->error_limit;
    for (size_t r = 0, at = 0; r < a->rows; r++, at += a->stride) {
        float *delta =
            memcpy(s.memory + a->deltas + at, s.memory + a->values + at, a->width * sizeof(float));
        if (a->classifies)
            softmax(delta, a->width, delta);
        for (size_t o = 0; o < a->width; o++)
            delta[o] = s.memory[a->row_scales + r] *
                       fminf(fmaxf(delta[o] - s.memory[a->labels + at + o], -limit), limit);
    }
    *s.step += s.is_last && a->first + a->rows == a->batch;
}

/* Sums into the last slice of the biases' gradient, so that a lack of room shows. */
static float *bias_gradient(struct share s, size_t at)
{
    const size_t biases = s.a->padded_size - s.a->first_bias;
    return s.memory + s.a->bias_slices + (BLAS_BIAS_SLICES - 1) * biases + at - s.a->first_bias;
}

static void activation_gradient_share(struct share s)
{
    const struct blas_arguments *a = s.a;
    standin_multiply(&(struct standin_product){
        .m = a->width,
        .n = a->rows,
        .k = a->thin_width,
        .count = a->thin_width > 0,
        .matrices = {s.state + a->thin_weights, s.memory + a->thin_deltas, s.memory + a->deltas},
        .strides = {a->stride, BLAS_THIN, a->stride},
    });
    for (size_t o = 0; o < a->width; o++) {
        float *sum = bias_gradient(s, a->biases + o);
        *sum = a->first == 0 ? 0 : *sum;
        for (size_t r = 0, at = o; r < a->rows; r++, at += a->stride)
            *sum += s.memory[a->deltas + at] *=
                slope_at((int)a->activation, s.memory[a->values + at]);
    }
}

static void update_share(struct share s)
{
    const size_t size = s.a->padded_size;
    const struct adam_step adam = adam_step_at(s.member, *s.step - 1);
    for (size_t i = s.a->update_first;
         i < s.a->update_end && steps_to_take(s.member, *s.step - 1, 1) > 0; i++) {
        const bool is_bias = i >= s.a->first_bias;
        const float gradient = s.memory[s.a->gradient + i] + (is_bias ? *bias_gradient(s, i) : 0);
        if (i < s.a->first_statistic)
            adam_update(s.state + i, s.state + size + i, s.state + 2 * size + i, gradient, &adam,
                        is_bias ? 1 : adam.shrink);
        else
            s.state[i] = running_average(s.state[i], gradient);
    }
}

static void for_each_member(const struct standin_launch *launch, void (*work)(struct share))
{
    const struct blas_arguments *a = (const void *)launch->arguments;
    const struct member *members = as_pointer(a->task.members);
    float *memory = as_pointer(a->memory), *states = as_pointer(a->task.states);
    for (size_t i = 0; i < launch->grid[2]; i++)
        work((struct share){a, members + i, memory + i * a->member_floats,
                            states + i * STATE_PARTS * a->padded_size, as_pointer(a->step),
                            i + 1 == launch->grid[2]});
}

#define BLAS_KERNELS(X)                                                                            \
    X(gather)                                                                                      \
    X(finish_dense) X(thin_dense) X(loss_gradient) X(activation_gradient) X(update) LAYER_KERNELS(X)
#define DEFINE(name)                                                                               \
    static void name(const void *launch)                                                           \
    {                                                                                              \
        for_each_member(launch, name##_share);                                                     \
    }
#define ENTRY(name) {#name, name, sizeof(struct blas_arguments)},

BLAS_KERNELS(DEFINE)

const struct standin_kernel *standin_find_kernel(const char *name)
{
    static const struct standin_kernel kernels[] = {
        {"train", train, sizeof(struct fused_arguments)},
        {"integrate_segments", integrate_segments, sizeof(struct shooting_arguments)},
        {"update_equations", update_equations, sizeof(struct shooting_arguments)},
        BLAS_KERNELS(ENTRY)};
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
