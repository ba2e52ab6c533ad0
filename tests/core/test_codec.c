#include <float.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "codec/block.h"
#include "codec/segment.h"
#include "expect.h"

enum family {
    DECIMALS,
    SCALED_COUNTS,
    FLOATS,
    CONSTANT,
    ANY_BITS,
    EXTREMES,
    NEARLY_DECIMAL,
    MIXED,
    FAMILIES
};

enum spacing {
    EVEN,
    JITTERED,
    WILD,
    SPACINGS
};

static struct sample samples[BLOCK_SAMPLES];
static uint64_t seed = 1;

static uint64_t random_bits(void)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return seed ^ seed >> 29;
}

static struct sample make_value(enum family family, int64_t walk)
{
    static const double extremes[] = {0.0,     -0.0, DBL_MAX, -DBL_MAX, DBL_MIN, DBL_TRUE_MIN,
                                      -0x1p53, 1e15, 1e-15,   0x1p63,   0.1,     -DBL_TRUE_MIN};
    static const char *const words[] = {"on", "1", "Störung im Kühlkreis", ""};
    const uint64_t bits = random_bits();
    switch (family) {
    case SCALED_COUNTS:
        return (struct sample){.number = rint((double)walk * 607594.937) / 1e5};
    case FLOATS:
        return (struct sample){.number = (float)walk / 7};
    case CONSTANT:
        return (struct sample){.number = 21.5};
    case ANY_BITS:
        return (struct sample){.number = isfinite(number_of_bits(bits)) ? number_of_bits(bits) : 0};
    case EXTREMES:
        return (struct sample){.number = extremes[bits % ARRAY_LENGTH(extremes)]};
    case NEARLY_DECIMAL:
        return (struct sample){.number = bits % 50 ? (double)walk * 0.01 : -1e300};
    case MIXED:
        if (bits % 3 == 0)
            return (struct sample){.kind = SAMPLE_WORD, .word = words[bits / 3 % 4]};
        return (struct sample){.kind = bits % 3 == 1 ? SAMPLE_GAP : SAMPLE_NUMBER};
    default:
        return (struct sample){.number = (double)walk / 100};
    }
}

/* Wild times span nearly all that an integer holds. */
static void make_samples(enum family family, enum spacing spacing, size_t count)
{
    int64_t walk = 5000;
    for (size_t i = 0; i < count; i++) {
        walk += (int64_t)(random_bits() % 21) - 10;
        samples[i] = make_value(family, walk);
        const uint64_t stride = UINT64_MAX / count;
        if (spacing == WILD)
            samples[i].time = (int64_t)((UINT64_C(1) << 63) + i * stride + random_bits() % stride);
        else
            samples[i].time = 20000 * DAY + (int64_t)i * SECOND +
                              (spacing == JITTERED ? (int64_t)(random_bits() % 400000) : 0);
    }
}

static void expect_samples(const struct sample_list *list, size_t count)
{
    assert_int_equal(list->count, count);
    for (size_t i = 0; i < count; i++) {
        const struct sample *got = &list->items[i];
        assert_true(got->time == samples[i].time && got->kind == samples[i].kind);
        assert_int_equal(bits_of_number(got->number), bits_of_number(samples[i].number));
        if (got->kind == SAMPLE_WORD)
            assert_string_equal(got->word, samples[i].word);
    }
}

static struct block encode(struct block_codec *codec, size_t count)
{
    struct block block;
    struct error err;
    expect_success(block_encode(codec, 7, samples, count, &block, &err), &err);
    return block;
}

static void blocks_and_segments_give_back_every_bit(void **state)
{
    static const size_t counts[] = {1, 2, 3, 17, 95, 96, 1000, BLOCK_SAMPLES};
    struct error err;
    struct sample_list list = {0};
    for (int shape = 0; shape < FAMILIES * SPACINGS; shape++) {
        struct byte_writer segment = {0};
        for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
            const size_t count = counts[(i + (size_t)shape) % ARRAY_LENGTH(counts)];
            make_samples(shape % FAMILIES, shape / FAMILIES, count);
            const struct block block = encode(*state, count);
            assert_int_equal(block_decode(*state, &block, &list, &err), 1);
            expect_samples(&list, count);

            struct segment_entry entry;
            const size_t offset = segment.size;
            segment_put(&segment, 70 * i, samples, NULL, count);
            sample_list_clear(&list);
            assert_int_equal(segment_take(segment.data, segment.size, offset, &entry, &list, &err),
                             1);
            expect_samples(&list, count);
            assert_true(entry.slot == 70 * i && entry.new_count == count &&
                        entry.end == segment.size);
        }
        free(segment.data);
    }
    sample_list_free(&list);
}

/* Each step of the walk has 21 values, which is 4.4 bits. */
static void a_block_takes_little_more_than_its_information(void **state)
{
    static const double most_bytes[] = {
        [DECIMALS] = 0.62, [SCALED_COUNTS] = 0.9, [FLOATS] = 0.9, [CONSTANT] = 0.01};
    for (enum family family = 0; family < ARRAY_LENGTH(most_bytes); family++) {
        make_samples(family, EVEN, BLOCK_SAMPLES);
        const struct block block = encode(*state, BLOCK_SAMPLES);
        assert_in_range(block.values_size, 1, (size_t)(most_bytes[family] * BLOCK_SAMPLES));
        assert_in_range(block.times_size, 1, 32);
    }
}

static void times_that_differ_by_a_constant_have_the_same_frame(void **state)
{
    make_samples(DECIMALS, JITTERED, 1000);
    struct block block = encode(*state, 1000);
    const size_t size = block.times_size;
    void *first = array_copy(block.times, size, 1);
    for (size_t i = 0; i < 1000; i++)
        samples[i].time += 3;
    block = encode(*state, 1000);
    assert_int_equal(block.times_size, size);
    assert_memory_equal(block.times, first, size);
    free(first);
}

static void any_flipped_bit_is_noticed(void **state)
{
    struct error err;
    struct sample_list list = {0};
    make_samples(DECIMALS, JITTERED, 100);
    struct block block = encode(*state, 100);
    const struct {
        const void *bytes;
        size_t size;
    } parts[] = {{block.times, block.times_size},
                 {block.values, block.values_size},
                 {&block, offsetof(struct block, checksum) + sizeof block.checksum}};
    for (size_t part = 0; part < ARRAY_LENGTH(parts); part++) {
        for (size_t bit = 0; bit < 8 * parts[part].size; bit++) {
            uint8_t *byte = (uint8_t *)parts[part].bytes + bit / 8;
            *byte ^= (uint8_t)(1 << bit % 8);
            assert_int_equal(block_decode(*state, &block, &list, &err), 0);
            assert_int_equal(list.count, 0);
            *byte ^= (uint8_t)(1 << bit % 8);
        }
    }
    sample_list_free(&list);
}

static void sorting_keeps_the_last_value_for_each_time(void **state)
{
    (void)state;
    static const struct sample given[] = {{3, SAMPLE_WORD, .word = "old"},
                                          {1, .number = 1},
                                          {3, .number = 2},
                                          {1, SAMPLE_WORD, .word = "new"}};
    struct error err;
    struct sample_list list = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(given); i++)
        expect_success(sample_list_add(&list, &given[i], &err), &err);
    expect_success(sample_list_sort(&list, &err), &err);
    samples[0] = given[3];
    samples[1] = given[2];
    expect_samples(&list, 2);
    sample_list_free(&list);
}

static int set_up(void **state)
{
    struct error err;
    *state = block_codec_create(&err);
    return *state ? 0 : -1;
}

static int tear_down(void **state)
{
    block_codec_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_and_segments_give_back_every_bit),
        cmocka_unit_test(a_block_takes_little_more_than_its_information),
        cmocka_unit_test(times_that_differ_by_a_constant_have_the_same_frame),
        cmocka_unit_test(any_flipped_bit_is_noticed),
        cmocka_unit_test(sorting_keeps_the_last_value_for_each_time),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
