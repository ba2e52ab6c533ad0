#include "model/evidence.h"

#include <math.h>

#include "base/array.h"
#include "base/times.h"

/* Samples that come a little late revise the newest rows all the time, and must not count. So a
 * block's sum has to move by this many standard deviations, or this part of the rows be set aside.
 */
#define REVISED_SUM 10
#define REVISED_PART 0.03

#define LARGEST_TERM 1000

static double sum_values(const double *values, size_t rows, size_t columns, const double *offsets,
                         const double *scales)
{
    double sum = 0;
    for (size_t at = 0; at < rows * columns; at++) {
        const double term = (values[at] - offsets[at % columns]) / scales[at % columns];
        if (!isnan(term))
            sum += fmax(-LARGEST_TERM, fmin(term, LARGEST_TERM));
    }
    return sum;
}

static struct evidence_block summarise(int64_t first, int64_t last, const struct dataset *window,
                                       const struct dataset *learned,
                                       const struct tanhd_model_parts *parts)
{
    const int64_t before = time_add(first, -1);
    const size_t start = dataset_rows_until(window, before);
    const struct dataset rows =
        dataset_slice(window, start, dataset_rows_until(window, last) - start);
    return (struct evidence_block){
        first, last, (int64_t)rows.count,
        (int64_t)(dataset_rows_until(learned, last) - dataset_rows_until(learned, before)),
        sum_values(rows.features, rows.count, rows.inputs, parts->input_offset,
                   parts->input_scale) +
            sum_values(rows.labels, rows.count, rows.outputs, parts->output_offset,
                       parts->output_scale)};
}

void evidence_record(struct evidence *evidence, const struct dataset *window,
                     const struct dataset *learned, const struct tanhd_model_parts *parts)
{
    *evidence = (struct evidence){0};
    evidence->count = window->count < EVIDENCE_BLOCKS ? window->count : EVIDENCE_BLOCKS;
    for (size_t i = 0; i < evidence->count; i++) {
        const size_t first = i * window->count / evidence->count,
                     end = (i + 1) * window->count / evidence->count;
        evidence->blocks[i] =
            summarise(window->times[first], window->times[end - 1], window, learned, parts);
    }
}

enum evidence_state evidence_check(const struct evidence *evidence, const struct dataset *window,
                                   const struct dataset *learned,
                                   const struct tanhd_model_parts *parts)
{
    bool has_moved = false;
    int64_t set_aside = 0;
    for (const struct evidence_block *then = evidence->blocks;
         then != ARRAY_END(evidence->blocks, evidence->count); then++) {
        if (then->first < window->complete_from)
            continue;
        const struct evidence_block now =
            summarise(then->first, then->last, window, learned, parts);
        if (now.rows < then->rows)
            return EVIDENCE_WITHDRAWN;
        has_moved |= now.rows == then->rows && fabs(now.sum - then->sum) > REVISED_SUM;
        set_aside += then->learned > now.learned ? then->learned - now.learned : 0;
    }
    has_moved |= (double)set_aside > REVISED_PART * (double)window->count;
    return has_moved ? EVIDENCE_REVISED : EVIDENCE_STANDS;
}

json_t *evidence_to_json(const struct evidence *evidence)
{
    json_t *list = json_array();
    for (const struct evidence_block *block = evidence->blocks;
         block != ARRAY_END(evidence->blocks, evidence->count); block++)
        json_array_append_new(list, json_pack("[I, I, I, I, f]", (json_int_t)block->first,
                                              (json_int_t)block->last, (json_int_t)block->rows,
                                              (json_int_t)block->learned, block->sum));
    return list;
}

void evidence_from_json(struct evidence *evidence, json_t *json)
{
    *evidence = (struct evidence){0};
    for (size_t i = 0; i < json_array_size(json) && i < EVIDENCE_BLOCKS; i++) {
        json_int_t first, last, rows, learned;
        double sum;
        if (json_unpack(json_array_get(json, i), "[I, I, I, I, F]", &first, &last, &rows, &learned,
                        &sum) == 0 &&
            first <= last && learned >= 0 && learned <= INT32_MAX)
            evidence->blocks[evidence->count++] =
                (struct evidence_block){first, last, rows, learned, sum};
    }
}
