/* The store with packed samples, against a ledger of what it should hold. */
#include "store_fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "expect.h"
#include "store/salvage_reader.h"
#include "store/store_private.h"

enum {
    CHANNELS = 4,
    TIMES = 20000,
    GAP = 1, /* In the ledger, where 0 is no sample and all above WORD are numbers. */
    WORD = 2,
};

static const char *const names[CHANNELS] = {"a", "b", "Flow Rate", "d"};

static struct ledger {
    uint8_t values[CHANNELS][TIMES];
    int64_t revisions[CHANNELS];
} ledger;

/* TANHD_TEST_SEEDS asks for a longer search. */
static uint64_t seeds(uint64_t usual)
{
    const char *asked = getenv("TANHD_TEST_SEEDS");
    return asked ? strtoull(asked, NULL, 10) : usual;
}

/* With jitter, so that the channels have large frames of times to share. */
static int64_t time_of(int64_t index)
{
    uint64_t seed = (uint64_t)index * 0x9E3779B97F4A7C15U;
    return index * SECOND + random_below(&seed, 1000000);
}

static struct sample sample_of(int64_t index, uint8_t value)
{
    if (value == WORD)
        return (struct sample){time_of(index), SAMPLE_WORD, .word = "stopped"};
    if (value == GAP)
        return (struct sample){time_of(index), .kind = SAMPLE_GAP};
    return (struct sample){time_of(index), .number = value / 10.0};
}

static void add(struct sample_batch *batch, size_t channel, int64_t index, uint8_t value)
{
    struct error err;
    const struct sample sample = sample_of(index, value);
    expect_success(sample_batch_add(batch, names[channel], &sample, &err), &err);
    uint8_t *kept = &ledger.values[channel][index];
    if (*kept == value || (*kept && batch->only_adds))
        return;
    ledger.revisions[channel]++;
    *kept = value;
}

static void commit(struct store_fixture *fixture, struct sample_batch *batch)
{
    expect_success(store_fixture_commit(fixture, batch), &fixture->err);
    sample_batch_free(batch);
}

/* All channels at each of these times. */
static void write_rows(struct store_fixture *fixture, int64_t first, int64_t count)
{
    struct sample_batch batch = {0};
    for (int64_t index = first; index < first + count; index++) {
        for (size_t c = 0; c < CHANNELS; c++)
            add(&batch, c, index, (uint8_t)(3 + (index * index + (int64_t)c) % 241));
    }
    commit(fixture, &batch);
}

static void erase(struct store_fixture *fixture, size_t channel, int64_t first, int64_t last)
{
    int64_t expected = 0, left = 0;
    for (int64_t index = 0; index < TIMES; index++) {
        uint8_t *value = &ledger.values[channel][index];
        expected += index >= first && index <= last && *value;
        *value = index >= first && index <= last ? 0 : *value;
        left += *value != 0;
    }
    ledger.revisions[channel] += expected;
    assert_int_equal(store_fixture_erase(fixture, names[channel], time_of(first), time_of(last)),
                     expected);
    if (left == 0) { /* Its revisions end with its row. */
        ledger.revisions[channel] = 0;
        store_fixture_reopen(fixture);
    }
}

struct comparison {
    const uint8_t *values;
    int64_t next, step;
};

static void pass_empty(struct comparison *seen)
{
    while (seen->next >= 0 && seen->next < TIMES && !seen->values[seen->next])
        seen->next += seen->step;
}

static bool compare_sample(void *context, const struct sample *sample)
{
    struct comparison *seen = context;
    pass_empty(seen);
    assert_in_range(seen->next, 0, TIMES - 1);
    const struct sample expected = sample_of(seen->next, seen->values[seen->next]);
    assert_true(sample->time == expected.time && sample_value_equal(sample, &expected));
    seen->next += seen->step;
    return true;
}

static void check_span(struct store_reader *reader, size_t channel, int64_t first, int64_t last)
{
    struct error err;
    struct comparison up = {ledger.values[channel], first, 1};
    struct comparison down = {ledger.values[channel], last, -1};
    const struct sample_source source = store_reader_source(reader);
    expect_success(store_read_forward(reader, names[channel], time_of(first), time_of(last),
                                      compare_sample, &up, &err),
                   &err);
    expect_success(source.scan(source.context, names[channel], time_of(first) - 1, time_of(last),
                               compare_sample, &down, &err),
                   &err);
    pass_empty(&up);
    pass_empty(&down);
    assert_true(up.next > last && down.next < first);
}

static void check_catalog(const struct catalog *catalog, size_t c, bool knows_revisions)
{
    int64_t count = 0, first = -1, last = -1;
    for (int64_t index = 0; index < TIMES; index++) {
        if (!ledger.values[c][index])
            continue;
        first = count++ ? first : index;
        last = index;
    }
    const struct channel *channel = catalog_find(catalog, names[c]);
    assert_int_equal(channel ? channel->count : 0, count);
    if (!channel)
        return;
    const struct sample newest = sample_of(last, ledger.values[c][last]);
    assert_true(channel->first == time_of(first) && channel->newest.time == newest.time);
    assert_true(sample_value_equal(&channel->newest, &newest));
    assert_true(!knows_revisions || channel->revision == ledger.revisions[c]);
}

/* Both the catalog that has followed each change, and the one that a start would read. */
static void check_all(struct store_fixture *fixture, bool knows_revisions)
{
    struct catalog stored = {0};
    struct store_reader *reader = store_reader_open(fixture->folder, &fixture->err);
    assert_non_null(reader);
    expect_success(store_read_catalog(reader, &stored, &fixture->err), &fixture->err);
    for (size_t c = 0; c < CHANNELS; c++) {
        check_span(reader, c, 0, TIMES - 1);
        check_catalog(&fixture->catalog, c, knows_revisions);
        check_catalog(&stored, c, knows_revisions);
    }
    catalog_free(&stored);
    store_reader_close(reader);
}

static void write_at_random(struct store_fixture *fixture, uint64_t *seed)
{
    static const uint32_t sizes[] = {1, 5, 5, 40, 100, 700, 3000};
    const uint32_t size = sizes[random_below(seed, ARRAY_LENGTH(sizes))];
    const bool is_scattered = random_below(seed, 4) == 0;
    const uint32_t width = is_scattered ? size + random_below(seed, 4000) : size;
    const uint32_t first = random_below(seed, TIMES - width);
    struct sample_batch batch = {.only_adds = random_below(seed, 8) == 0};
    for (size_t c = random_below(seed, CHANNELS); c < CHANNELS; c++) {
        for (uint32_t i = 0; i < size; i++)
            add(&batch, c, first + (is_scattered ? random_below(seed, width) : i),
                (uint8_t)(1 + random_below(seed, 6)));
    }
    commit(fixture, &batch);
}

static void change_at_random(struct store_fixture *fixture, uint64_t *seed)
{
    static const int64_t settings[] = {STORE_NEVER_PACKS, 0, 0, HOUR};
    const uint32_t choice = random_below(seed, 40), first = random_below(seed, TIMES);
    if (choice == 0) {
        store_fixture_reopen(fixture);
    } else if (choice <= 2) {
        store_fixture_set_packing(fixture, settings[random_below(seed, ARRAY_LENGTH(settings))]);
    } else if (choice == 3) {
        erase(fixture, random_below(seed, CHANNELS), 0, random_below(seed, 3) ? first : TIMES - 1);
    } else if (choice <= 12) {
        erase(fixture, random_below(seed, CHANNELS), first, first + random_below(seed, 3000));
    } else {
        fixture->now += random_below(seed, 20) * MINUTE;
        write_at_random(fixture, seed);
    }
}

/* The upkeep gets only a few steps before each commit, so changes meet a flush half done. */
static void late_samples_replacements_and_erasures_agree_with_a_ledger(void **state)
{
    struct store_fixture *fixture = *state;
    for (uint64_t run = 1; run <= seeds(2); run++) {
        uint64_t seed = run;
        print_message("seed %d\n", (int)run);
        ledger = (struct ledger){0};
        store_fixture_wipe(fixture);
        fixture->max_size = run % 2 ? 2000000000 : 6000000;
        fixture->is_hurried = true;
        store_fixture_reopen(fixture);
        store_fixture_set_packing(fixture, 0);
        for (int i = 1; i <= 300; i++) {
            change_at_random(fixture, &seed);
            const uint32_t first = random_below(&seed, TIMES - 500);
            check_span(store_reader(fixture->store), (size_t)i % CHANNELS, first, first + 499);
            if (i % 25 == 0)
                check_all(fixture, true);
        }
    }
}

static void samples_are_packed_once_they_have_been_stored_for_long_enough(void **state)
{
    struct store_fixture *fixture = *state;
    store_fixture_set_packing(fixture, HOUR);
    write_rows(fixture, 0, 1000);
    fixture->now += 30 * MINUTE;
    write_rows(fixture, 1000, 1000);
    store_fixture_reopen(fixture);
    store_fixture_pass_time(fixture, 29 * MINUTE);
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM samples"), 8000);
    store_fixture_pass_time(fixture, MINUTE);
    assert_int_equal(store_fixture_ask(fixture, "SELECT sum(count) FROM block"), 4000);
    write_rows(fixture, 2000, 1);
    store_fixture_pass_time(fixture, HOUR);
    assert_int_equal(store_fixture_ask(fixture, "SELECT sum(count) FROM block"), 8004);
    check_all(fixture, true);
}

static void the_view_fails_while_anything_is_packed_and_then_is_plain_again(void **state)
{
    struct store_fixture *fixture = *state;
    write_rows(fixture, 0, 1000);
    store_fixture_set_packing(fixture, 0);
    write_rows(fixture, 1000, 1);
    store_fixture_set_packing(fixture, STORE_NEVER_PACKS);
    write_rows(fixture, 1001, 2);
    assert_int_equal(
        database_execute(&fixture->store->reader.db, "SELECT * FROM samples", &fixture->err), -1);
    expect_text_has(fixture->err.message, "extension_tanhd_sqlite");
    for (size_t c = 0; c < CHANNELS; c++)
        erase(fixture, c, 0, 1000);
    store_fixture_pass_time(fixture, 0);
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM samples"), 8);
}

static void run_sql(struct store_fixture *fixture, const char *sql)
{
    expect_success(database_execute(&fixture->store->reader.db, sql, &fixture->err), &fixture->err);
}

#define SPOILT(column) column " = CAST(x'00' || substr(" column ", 2) AS BLOB)"

static void fill_three_blocks(struct store_fixture *fixture)
{
    store_fixture_set_packing(fixture, 0);
    for (int64_t first = 0; first < 12000; first += 4000)
        write_rows(fixture, first, 4000);
}

static void a_damaged_block_costs_itself_alone_whoever_meets_it(void **state)
{
    struct store_fixture *fixture = *state;
    for (int meeter = 0; meeter < 3; meeter++) {
        ledger = (struct ledger){0};
        store_fixture_wipe(fixture);
        store_fixture_reopen(fixture);
        fill_three_blocks(fixture);
        run_sql(fixture, "UPDATE block SET " SPOILT(
                             "data") " WHERE channel = 2 AND oldest / 1000000000 = 4000");
        store_fixture_reopen(fixture);
        memset(&ledger.values[1][4000], 0, 4000);
        if (meeter == 0)
            check_span(store_reader(fixture->store), 1, 0, TIMES - 1);
        else if (meeter == 1)
            write_rows(fixture, 5000, 1);
        else
            erase(fixture, 1, 3000, 4500);
        store_fixture_pass_time(fixture, 0);
        check_all(fixture, false);

        struct lost_block lost;
        assert_int_equal(
            store_read_lost_block(store_reader(fixture->store), 0, &lost, &fixture->err), 1);
        assert_string_equal(lost.channel, "b");
        assert_true(lost.count == 4000 && lost.oldest == time_of(4000) &&
                    lost.newest == time_of(7999));
        assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM lost_block"), 1);
    }
}

static void shared_times_are_stored_twice_and_go_with_their_last_block(void **state)
{
    struct store_fixture *fixture = *state;
    fill_three_blocks(fixture);
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM shared_times"), 3);
    run_sql(fixture, "UPDATE shared_times SET " SPOILT("frame"));
    check_all(fixture, true);
    for (size_t c = 0; c < CHANNELS; c++)
        erase(fixture, c, 0, TIMES - 1);
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM shared_times"), 0);
}

static void a_damaged_segment_costs_one_commit(void **state)
{
    struct store_fixture *fixture = *state;
    store_fixture_set_packing(fixture, 0);
    for (int64_t index = 0; index < 3; index++)
        write_rows(fixture, index, 1);
    run_sql(fixture,
            "UPDATE segment SET " SPOILT("data") " WHERE id = (SELECT min(id) + 1 FROM segment)");
    for (size_t c = 0; c < CHANNELS; c++)
        ledger.values[c][1] = 0;
    store_fixture_reopen(fixture);
    check_all(fixture, false);
    assert_int_equal(
        store_fixture_ask(fixture, "SELECT count(*) FROM lost_block WHERE channel = 0"), 1);
}

/* Returns how many samples it has copied. */
static size_t salvage_one_batch(struct store_fixture *fixture, struct salvage_reader *reader)
{
    struct sample_batch batch = {.only_adds = true};
    salvage_reader_read(reader, &batch, &(struct record_batch){0}, 100000);
    const size_t count = batch.count;
    commit(fixture, &batch);
    return count;
}

static void salvage_finds_the_latest_values_and_goes_on_where_it_was_stopped(void **state)
{
    struct store_fixture *fixture = *state;
    uint64_t seed = 5;
    fill_three_blocks(fixture);
    store_fixture_set_packing(fixture, STORE_NEVER_PACKS);
    for (int i = 0; i < 20; i++)
        write_at_random(fixture, &seed);
    erase(fixture, CHANNELS - 1, 100, 9000);
    assert_true(store_fixture_ask(fixture,
                                  "SELECT (SELECT count(*) FROM segment) * (SELECT count(*) "
                                  "FROM arrival) * (SELECT count(*) FROM settled)") > 0);
    const size_t stored = (size_t)fixture->catalog.samples;
    damage_mark(fixture->store->path);
    store_fixture_reopen(fixture);

    size_t copied = 0;
    int starts = 0;
    for (char *folder; (folder = salvage_find_unfinished(fixture->folder)); starts++) {
        struct salvage_reader *reader = salvage_reader_open(folder);
        for (int i = 0; i < 6; i++)
            copied += salvage_one_batch(fixture, reader);
        salvage_reader_close(reader);
        free(folder);
        assert_true(copied < 3 * stored);
    }
    assert_true(starts > 2);
    check_all(fixture, false);
}

/* Fills a batch of some shape, up to nearly the most that one write may hold. */
static void make_write(struct sample_batch *batch, int64_t most, uint32_t channels, int64_t *clock,
                       uint64_t *seed)
{
    static char word[513];
    struct error err;
    const uint32_t fast = 1 + random_below(seed, channels) / (1 + random_below(seed, 200));
    const uint32_t slow = random_below(seed, channels - fast + 1),
                   slow_rows = random_below(seed, 70);
    const uint32_t form = random_below(seed, 5);
    const int64_t bytes = (most - 1100) / (1 + random_below(seed, 3) * random_below(seed, 30));
    const int64_t start = random_below(seed, 6) ? *clock : random_below(seed, 100000) * SECOND;
    for (int64_t row = 0; batch->bytes < bytes; row++) {
        struct sample sample = {.time = start + row * SECOND + random_below(seed, SECOND)};
        for (uint32_t c = 0; c < fast + (row < slow_rows ? slow : 0) && batch->bytes < bytes; c++) {
            char name[16];
            snprintf(name, sizeof name, "c%u", c < fast ? c : channels - 1 - (c - fast));
            sample.number =
                form == 0 ? 1.5 : random_below(seed, 1U << 30) / (form == 1 ? 1e7 : 7.0);
            if (form == 4 && c == 0) {
                const uint32_t length = 1 + random_below(seed, sizeof word - 1);
                for (uint32_t i = 0; i < length; i++)
                    word[i] = (char)('!' + random_below(seed, 90));
                word[length] = '\0';
            }
            sample.kind = form == 4 && c == 0 ? SAMPLE_WORD : SAMPLE_NUMBER;
            sample.word = word;
            expect_success(sample_batch_add(batch, name, &sample, &err), &err);
        }
        *clock = sample.time > *clock ? sample.time + 1 : *clock;
    }
}

static int64_t state_size(const struct store_fixture *fixture)
{
    static const char *const files[] = {"/tanhd.db", "/tanhd.db-wal", "/tanhd.db-shm", "/reserve"};
    int64_t size = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        size += space_file_size(fixture->folder, files[i]);
    return size;
}

static void writes_of_any_shape_are_never_refused_for_good(void **state)
{
    static const int64_t settings[] = {STORE_NEVER_PACKS, 0, HOUR};
    struct store_fixture *fixture = *state;
    for (uint64_t run = 1; run <= seeds(6); run++) {
        uint64_t seed = run;
        int64_t clock = 0;
        store_fixture_wipe(fixture);
        fixture->max_size = 1000000 + random_below(&seed, 1500000);
        fixture->is_hurried = run % 2;
        store_fixture_reopen(fixture);
        store_fixture_set_packing(fixture, settings[run % ARRAY_LENGTH(settings)]);
        const uint32_t channels =
            1 + random_below(&seed, (uint32_t)store_most_channels(fixture->max_size));
        int refusals = 0;
        for (int i = 0; i < 50; i++) {
            struct sample_batch batch = {0};
            make_write(&batch, store_largest_write(fixture->max_size), channels, &clock, &seed);
            fixture->now += 10 * MINUTE;
            for (int tries = 1; store_fixture_commit(fixture, &batch); tries++, refusals++) {
                if (tries == 2)
                    fail_msg("seed %d, write %d: %s", (int)run, i, fixture->err.message);
            }
            sample_batch_free(&batch);
            assert_in_range(state_size(fixture), 1, fixture->max_size);
        }
        print_message("seed %d: %d refusals, %lld samples pruned, %lld kept\n", (int)run, refusals,
                      (long long)fixture->pruned, (long long)fixture->catalog.samples);
        assert_true(fixture->pruned > 0 && fixture->catalog.samples > 1000);
    }
}

static int set_up(void **state)
{
    ledger = (struct ledger){0};
    return store_fixture_set_up(state);
}

#define packing_test(test) cmocka_unit_test_setup_teardown(test, set_up, store_fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        packing_test(late_samples_replacements_and_erasures_agree_with_a_ledger),
        packing_test(samples_are_packed_once_they_have_been_stored_for_long_enough),
        packing_test(the_view_fails_while_anything_is_packed_and_then_is_plain_again),
        packing_test(a_damaged_block_costs_itself_alone_whoever_meets_it),
        packing_test(shared_times_are_stored_twice_and_go_with_their_last_block),
        packing_test(a_damaged_segment_costs_one_commit),
        packing_test(salvage_finds_the_latest_values_and_goes_on_where_it_was_stopped),
        packing_test(writes_of_any_shape_are_never_refused_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
