#include "problem.h"

#include <stdlib.h>

static void invent_row(const struct shape *shape, size_t row, size_t outputs, float *features,
                       float *labels)
{
    float sum = 0;
    for (size_t i = 0; i < shape->inputs; i++)
        sum += features[i] = random_signed(7, row * shape->inputs + i);
    sum /= sqrtf((float)shape->inputs);
    if (shape->loss == TANHD_CROSS_ENTROPY)
        labels[(size_t)(fabsf(sum) * 2 * (float)outputs) % outputs] = 1;
    else
        for (size_t o = 0; o < outputs; o++)
            labels[o] = 0.4F + sinf(sum + (float)o) / 2;
}

static struct tanhd_member invent_member(size_t index, const float *row_weights)
{
    struct tanhd_member member = {.seed = 100 + index, .rate = 0.002F, .threshold = 0.3F};
    if (index > 0) {
        member.steps = 2000;
        member.final_rate = 0.0005F;
        member.decay = 0.5F;
        member.threshold = 0.2F;
        member.row_weights = row_weights + index % 2;
    }
    return member;
}

struct problem problem_create(const struct shape *shape)
{
    struct tanhd_error err;
    struct problem problem = {.graph = tanhd_graph_parse(shape->layers, shape->inputs, &err)};
    ASSERT_OK(problem.graph);
    const size_t inputs = shape->inputs, outputs = tanhd_graph_outputs(problem.graph);
    const size_t rows = shape->rows, members = larger(shape->members, 1);
    problem.size = tanhd_graph_parameters(problem.graph);
    problem.features = new_floats(rows * inputs);
    problem.labels = new_floats(rows * outputs);
    problem.row_weights = new_floats(rows + 1);
    problem.members = calloc(members, sizeof *problem.members);
    for (size_t r = 0; r < rows; r++)
        invent_row(shape, r, outputs, problem.features + r * inputs, problem.labels + r * outputs);
    for (size_t r = 0; r <= rows; r++)
        problem.row_weights[r] = 1 + random_signed(8, r);
    for (size_t i = 0; i < members; i++)
        problem.members[i] = invent_member(i, problem.row_weights);
    problem.job = (struct tanhd_job){
        .graph = problem.graph,
        .features = {problem.features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {problem.labels, rows, outputs, (ptrdiff_t)outputs, 1},
        .loss = shape->loss,
        .batch = shape->batch,
        .members = problem.members,
        .member_count = members,
    };
    return problem;
}

void problem_free(struct problem *problem)
{
    tanhd_graph_free(problem->graph);
    free(problem->features);
    free(problem->labels);
    free(problem->row_weights);
    free(problem->members);
}

float *state_of(struct tanhd_run *run, const struct problem *problem, size_t member)
{
    struct tanhd_error err;
    float *all = new_floats(3 * problem->size);
    const struct tanhd_state state = {all, all + problem->size, all + 2 * problem->size};
    ASSERT_OK(tanhd_run_get(run, member, &state, &err) == 0);
    return all;
}
