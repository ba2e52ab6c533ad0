/* Goes down the tree with a list of times, and comes back up with a column of values. A delay moves
 * the times, and a window adds those before them. */
#include "features/formula_values.h"

#include <math.h>
#include <stdlib.h>

#include "base/units.h"

/* A window reads its operand in pieces of this many steps, beyond its own length. */
#define STEPS_AT_ONCE 131072

struct evaluation {
    const struct formula *formula;
    const struct formula_reader *reader;
    struct error *err;
};

static int evaluate(const struct evaluation *evaluation, int index, const int64_t *times,
                    size_t count, struct formula_value *values);

/* As in equations, a root or a fractional power of what is not above 0 is 0. */
static double operate(enum operator_code code, double a, double b)
{
    switch (code) {
    case OPERATOR_ADD:
        return a + b;
    case OPERATOR_SUBTRACT:
        return a - b;
    case OPERATOR_MULTIPLY:
        return a * b;
    case OPERATOR_DIVIDE:
        return a / b;
    case OPERATOR_POWER:
        return a > 0 || b == floor(b) ? pow(a, b) : 0;
    case OPERATOR_MIN:
        return a < b ? a : b;
    case OPERATOR_MAX:
        return a > b ? a : b;
    case OPERATOR_NEGATE:
        return 0 - a;
    case OPERATOR_ABS:
        return fabs(a);
    case OPERATOR_SQRT:
        return a > 0 ? sqrt(a) : 0;
    case OPERATOR_EXP:
        return exp(a);
    case OPERATOR_LOG:
        return log(a);
    case OPERATOR_SIN:
        return sin(a);
    case OPERATOR_COS:
        return cos(a);
    case OPERATOR_TANH:
        return tanh(a);
    case OPERATOR_NOT:
        return a == 0;
    case OPERATOR_AND:
        return a != 0 && b != 0;
    case OPERATOR_OR:
        return a != 0 || b != 0;
    case OPERATOR_EQUAL:
        return a == b;
    case OPERATOR_UNEQUAL:
        return a != b;
    case OPERATOR_LESS:
        return a < b;
    case OPERATOR_AT_MOST:
        return a <= b;
    case OPERATOR_GREATER:
        return a > b;
    case OPERATOR_AT_LEAST:
        return a >= b;
    }
    return NAN;
}

static double finite_or_none(double number)
{
    return isfinite(number) ? number : NAN;
}

static int read_operand(const struct evaluation *evaluation, const struct formula_node *node,
                        const int64_t *times, size_t count, struct formula_value *values)
{
    const struct formula_reader *reader = evaluation->reader;
    if (reader->read(reader->context, node->operand.index, times, count, values, evaluation->err))
        return -1;
    for (size_t i = 0; node->numbers_categories && i < count; i++)
        if (!isnan(values[i].number))
            number_parse(node->operand.categories[(size_t)values[i].number], &values[i].number);
    return 0;
}

static int evaluate_earlier(const struct evaluation *evaluation, const struct formula_node *node,
                            const int64_t *times, size_t count, struct formula_value *values)
{
    int64_t *earlier = calloc_or_error(count, sizeof *earlier, evaluation->err);
    if (!earlier)
        return -1;
    for (size_t i = 0; i < count; i++)
        earlier[i] = time_add(times[i], -node->duration);
    const int result = evaluate(evaluation, node->a, earlier, count, values);
    free(earlier);
    return result;
}

/* An operation or a rate. It has no value unless both of its operands have. */
static int evaluate_pair(const struct evaluation *evaluation, const struct formula_node *node,
                         const int64_t *times, size_t count, struct formula_value *values)
{
    if (evaluate(evaluation, node->a, times, count, values))
        return -1;
    const bool is_rate = node->kind == FORMULA_RATE;
    struct formula_value *second = NULL;
    int result = 0;
    if (is_rate || node->b != node->a) {
        second = calloc_or_error(count, sizeof *second, evaluation->err);
        if (!second)
            return -1;
        result = is_rate ? evaluate_earlier(evaluation, node, times, count, second)
                         : evaluate(evaluation, node->b, times, count, second);
    }
    for (size_t i = 0; result == 0 && i < count; i++) {
        const struct formula_value a = values[i], b = second ? second[i] : a;
        double number = NAN;
        if (!isnan(a.number) && !isnan(b.number))
            number = is_rate ? (a.number - b.number) / ((double)node->duration / SECOND)
                             : operate(node->code, a.number, b.number);
        values[i] =
            (struct formula_value){finite_or_none(number), a.is_fresh && (is_rate || b.is_fresh)};
    }
    free(second);
    return result;
}

/* Of the steps in a part of a window that have a value. */
struct moments {
    double count, nonzero, sum, lowest, highest;
    double mean, squares; /* The sum of squared differences from that mean. */
};

/* The pairwise update of Chan, Golub and LeVeque, which a large offset costs no precision. */
static struct moments merge(struct moments a, struct moments b)
{
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    const double count = a.count + b.count, shift = b.mean - a.mean, share = b.count / count;
    return (struct moments){count,
                            a.nonzero + b.nonzero,
                            a.sum + b.sum,
                            a.lowest < b.lowest ? a.lowest : b.lowest,
                            a.highest > b.highest ? a.highest : b.highest,
                            a.mean + shift * share,
                            a.squares + b.squares + shift * shift * a.count * share};
}

static struct moments include(struct moments moments, double x)
{
    return isnan(x) ? moments : merge(moments, (struct moments){1, x != 0, x, x, x, x, 0});
}

static double summarise(enum formula_node_kind kind, struct moments all, double newest,
                        size_t length)
{
    if (kind == FORMULA_SETTLED) {
        if (isnan(newest) || newest == 0)
            return isnan(newest) ? NAN : FORMULA_FALSE;
        return all.nonzero == (double)length ? FORMULA_TRUE : FORMULA_SETTLING;
    }
    if (all.count == 0)
        return NAN;
    if (kind == FORMULA_STD)
        return finite_or_none(sqrt(all.squares / all.count));
    /* The sum is exact for a share of true steps, but would make a constant's mean wobble. */
    if (kind == FORMULA_MEAN && all.lowest < all.highest)
        return finite_or_none(all.sum / all.count);
    return kind == FORMULA_LOWEST ? all.lowest : all.highest;
}

/* Windows of one length, with their steps listed newest first and each once. */
struct windows {
    size_t length, count, step_count;
    size_t *starts; /* [count]. The index of each one's newest step. */
    int64_t *steps;
    struct formula_value *values; /* At those steps. */
    struct moments *tails;        /* [length] */
};

/* How many steps the window of times[i] adds to that of the time before it in the list. */
static size_t new_steps(const int64_t *times, size_t i, size_t length, int64_t step)
{
    const uint64_t gap = i == 0 ? 0 : (uint64_t)times[i - 1] - (uint64_t)times[i];
    const uint64_t steps = gap / (uint64_t)step;
    return i > 0 && steps < length ? (size_t)steps : length;
}

/* Takes as many of the times as fit in one piece. Windows share steps only if they are in phase. */
static void count_steps(struct windows *windows, const int64_t *times, size_t count, int64_t step)
{
    const int64_t phase = time_phase(times[0], step);
    do
        windows->step_count += new_steps(times, windows->count++, windows->length, step);
    while (windows->count < count && windows->step_count < windows->length + STEPS_AT_ONCE &&
           time_phase(times[windows->count], step) == phase);
}

static void list_steps(struct windows *windows, const int64_t *times, int64_t step)
{
    for (size_t i = 0, end = 0; i < windows->count; i++) {
        size_t next = end;
        end += new_steps(times, i, windows->length, step);
        windows->starts[i] = end - windows->length;
        for (; next < end; next++)
            windows->steps[next] = time_add(times[i], -(int64_t)(next - windows->starts[i]) * step);
    }
}

/* The sliding window of van Herk, Gil and Werman. Time is cut into blocks as long as the window,
 * so each window is the tail of one block and the head of the next, and both are running totals.
 * That takes constant time a step. Unlike adding one step and dropping another, it carries no
 * rounding over from earlier windows, and the blocks count from 1970 wherever the list starts. */
static void slide(const struct windows *windows, enum formula_node_kind kind, int64_t step,
                  struct formula_value *values)
{
    const size_t length = windows->length;
    struct moments head = {0};
    size_t block = SIZE_MAX, taken = 0; /* The index of the head's oldest step, and its steps. */
    for (size_t i = windows->count; i-- > 0;) {
        const size_t start = windows->starts[i];
        const size_t in_head =
            1 + (size_t)(time_phase(windows->steps[start], (int64_t)length * step) / step);
        if (start + in_head - 1 != block) {
            block = start + in_head - 1;
            head = windows->tails[0] = (struct moments){0};
            taken = 0;
            for (size_t n = 1; n <= length - in_head; n++)
                windows->tails[n] =
                    include(windows->tails[n - 1], windows->values[block + n].number);
        }
        for (; taken < in_head; taken++)
            head = include(head, windows->values[block - taken].number);
        const struct formula_value newest = windows->values[start];
        const struct moments all = merge(windows->tails[length - in_head], head);
        values[i] =
            (struct formula_value){summarise(kind, all, newest.number, length), newest.is_fresh};
    }
}

static int evaluate_windows(const struct evaluation *evaluation, const struct formula_node *node,
                            const int64_t *times, size_t count, struct formula_value *values)
{
    const int64_t step = evaluation->formula->step;
    int result = 0;
    for (size_t done = 0; result == 0 && done < count;) {
        struct windows windows = {.length = (size_t)formula_window(node, step)};
        count_steps(&windows, times + done, count - done, step);
        windows.starts = calloc(windows.count, sizeof *windows.starts);
        windows.steps = calloc(windows.step_count, sizeof *windows.steps);
        windows.values = calloc(windows.step_count, sizeof *windows.values);
        windows.tails = calloc(windows.length, sizeof *windows.tails);
        if (windows.starts && windows.steps && windows.values && windows.tails) {
            list_steps(&windows, times + done, step);
            result =
                evaluate(evaluation, node->a, windows.steps, windows.step_count, windows.values);
            if (result == 0)
                slide(&windows, node->kind, step, values + done);
        } else {
            result = error_no_memory(evaluation->err);
        }
        done += windows.count;
        free(windows.starts);
        free(windows.steps);
        free(windows.values);
        free(windows.tails);
    }
    return result;
}

static int evaluate(const struct evaluation *evaluation, int index, const int64_t *times,
                    size_t count, struct formula_value *values)
{
    const struct formula_node *node = &evaluation->formula->nodes[index];
    switch (node->kind) {
    case FORMULA_NUMBER:
        for (size_t i = 0; i < count; i++)
            values[i] = (struct formula_value){node->number, true};
        return 0;
    case FORMULA_OPERAND:
        return read_operand(evaluation, node, times, count, values);
    case FORMULA_OPERATION:
    case FORMULA_RATE:
        return evaluate_pair(evaluation, node, times, count, values);
    case FORMULA_DELAY:
        return evaluate_earlier(evaluation, node, times, count, values);
    default:
        return evaluate_windows(evaluation, node, times, count, values);
    }
}

int formula_values(const struct formula *formula, const struct formula_reader *reader,
                   const int64_t *times, size_t count, struct formula_value *values,
                   struct error *err)
{
    /* Before this, the times that it reads would pass the start of an int64_t. */
    const int64_t earliest = INT64_MIN + formula->cost.back + formula->step;
    for (; count > 0 && times[count - 1] < earliest; count--)
        values[count - 1] = (struct formula_value){NAN, false};
    if (count == 0)
        return 0;
    return evaluate(&(struct evaluation){formula, reader, err}, (int)formula->count - 1, times,
                    count, values);
}
