#include "store_fixture.h"

#include <math.h>

#include "base/times.h"
#include "config/load.h"
#include "store/database.h"
#include "store/record_expiry.h"
#include "store/record_reader.h"
#include "store/record_table.h"
#include "store/salvage_reader.h"

#define COMMIT_BYTES 30000

static struct record record_at(int64_t second, int64_t version)
{
    const double value = 70 + 9 * sin((double)second / 50) + sin((double)(second * second));
    const double reach = 2 + sin((double)second / 300);
    return (struct record){second * SECOND, version, value, value - reach, value + reach};
}

static void add(struct record_batch *batch, const char *model, struct record record)
{
    struct error err;
    assert_int_equal(record_batch_add(batch, model, "y", &record, &err), 0);
}

/* Frees the batch. */
static void commit(struct store_fixture *fixture, struct record_batch *batch)
{
    struct error *err = &fixture->err;
    for (struct record_progress progress = {0}; progress.series < batch->series_count;) {
        if (store_begin(fixture->store, (struct store_need){.bytes = COMMIT_BYTES}, err) ||
            store_add_records(fixture->store, batch, COMMIT_BYTES, &progress, err) ||
            store_commit(fixture->store, err))
            fail_msg("%s", err->message);
        store_fixture_pass_time(fixture, 0);
    }
    record_batch_free(batch);
}

static void record_seconds(struct store_fixture *fixture, const char *model, int64_t from,
                           int64_t to)
{
    struct record_batch batch = {0};
    for (int64_t second = from; second < to; second++)
        add(&batch, model, record_at(second, 1));
    commit(fixture, &batch);
}

static struct record_reader *open_reader(struct store_fixture *fixture, const char *model,
                                         const struct record_batch *unstored)
{
    struct record_reader *reader =
        record_reader_open(store_reader(fixture->store), unstored, model, "y", &fixture->err);
    assert_non_null(reader);
    return reader;
}

struct totals {
    int64_t visits, count, oldest;
    double sum, high;
    bool met_damage;
};

static void add_up(void *context, const struct record_summary *summary)
{
    struct totals *totals = context;
    totals->visits++;
    totals->count += summary->count;
    totals->sum += summary->mean * (double)summary->count;
    totals->high = fmax(totals->high, summary->high);
    if (summary->oldest < totals->oldest)
        totals->oldest = summary->oldest;
}

/* Closes the reader. */
static struct totals scan(struct record_reader *reader, int64_t from, int64_t to,
                          int64_t resolution)
{
    struct error err;
    struct totals totals = {.oldest = INT64_MAX};
    assert_int_equal(record_reader_scan(reader, from, to, resolution, add_up, &totals, &err), 0);
    totals.met_damage = record_reader_met_damage(reader);
    record_reader_close(reader);
    return totals;
}

static struct totals scan_all(struct store_fixture *fixture, const char *model)
{
    return scan(open_reader(fixture, model, NULL), INT64_MIN, INT64_MAX, 0);
}

static void records_in_any_order_are_read_back_and_the_last_of_a_time_stays(void **state)
{
    enum {
        SECONDS = 3000
    };
    struct store_fixture *fixture = *state;
    int64_t versions[SECONDS] = {0}, count = 0;
    uint64_t seed = 18;
    struct record_batch batch = {0};
    for (int64_t version = 1; version <= 40; version++) {
        commit(fixture, &batch);
        const uint32_t first = random_below(&seed, SECONDS), stride = 1 + random_below(&seed, 9);
        for (uint32_t i = random_below(&seed, 600); i-- > 0;) {
            const uint32_t second = (first + i * stride) % SECONDS;
            add(&batch, version % 2 ? "m" : "M", record_at(second, version));
            count += versions[second] == 0;
            versions[second] = version;
        }
    }
    store_fixture_reopen(fixture);
    struct record_reader *reader = open_reader(fixture, "m", &batch);
    for (int64_t second = 0; second < SECONDS; second++) {
        const struct record want = record_at(second, versions[second]);
        struct record got = {.time = -1};
        assert_true(record_reader_find(reader, want.time, &got, &fixture->err) >= 0);
        assert_int_equal(got.time == want.time, want.version > 0);
        if (want.version > 0)
            assert_true(got.version == want.version && fabs(got.value - want.value) <= 1e-5 &&
                        fabs(got.low - want.low) <= 3e-3 && fabs(got.high - want.high) <= 3e-3);
    }
    assert_int_equal(scan(reader, INT64_MIN, INT64_MAX, DAY).count, count);
    assert_int_equal(scan_all(fixture, "other").count, 0);
    record_batch_free(&batch);
}

static void extreme_values_and_a_missing_interval_are_kept(void **state)
{
    struct store_fixture *fixture = *state;
    struct record_batch batch = {0};
    add(&batch, "m", (struct record){-1, 1, 1.7976931348623157e308, NAN, NAN});
    commit(fixture, &batch);
    struct record_reader *reader = open_reader(fixture, "m", NULL);
    struct record got;
    assert_int_equal(record_reader_find(reader, -2, &got, &fixture->err), 0);
    assert_int_equal(record_reader_find(reader, INT64_MAX, &got, &fixture->err), 1);
    assert_true(got.value == 1.7976931348623157e308 && isnan(got.low) && isnan(got.high));
    record_reader_close(reader);
}

static void a_trickle_takes_few_bytes_and_a_long_range_few_visits(void **state)
{
    struct store_fixture *fixture = *state;
    const int64_t pages = store_fixture_ask(fixture, "PRAGMA page_count");
    for (int64_t second = 0; second < 60000; second += 300)
        record_seconds(fixture, "m", second, second + 300);
    const int64_t bytes = 4096 * (store_fixture_ask(fixture, "PRAGMA page_count") - pages);
    print_message("%.1f bytes a record\n", (double)bytes / 60000);
    assert_true(bytes < INT64_C(8) * 60000);

    const int64_t from = 123 * SECOND, to = 59000 * SECOND;
    const struct totals fine = scan(open_reader(fixture, "m", NULL), from, to, 0);
    const struct totals coarse = scan(open_reader(fixture, "m", NULL), from, to, HOUR);
    assert_int_equal(fine.visits, 59000 - 123 + 1);
    assert_true(coarse.count == fine.count && coarse.visits < 1000);
    assert_true(fabs(coarse.sum / fine.sum - 1) <= 1e-6 && fabs(coarse.high - fine.high) <= 0.01);
}

static void a_damaged_chunk_is_reported_and_costs_only_itself(void **state)
{
    struct store_fixture *fixture = *state;
    record_seconds(fixture, "m", 0, CHUNK_RECORDS + 10);
    store_fixture_ask(fixture, "UPDATE record SET data = substr(data, 2) WHERE count = 10");
    record_seconds(fixture, "m", 1000, 1005);
    const struct totals totals = scan_all(fixture, "m");
    assert_true(totals.met_damage && totals.count == CHUNK_RECORDS + 5);
}

/* The only model needs every sample of the channels a and y. */
static void set_rules(struct store_fixture *fixture, const char *model)
{
    struct settings *settings = settings_parse("[model m]\ninputs = a\ntarget = y\nstep = 1s\n",
                                               "test", "/", NULL, &fixture->err);
    assert_non_null(settings);
    struct store_rules *rules =
        store_rules_create(fixture->max_size, STORE_NEVER_PACKS, &fixture->err);
    assert_non_null(rules);
    assert_int_equal(store_rules_add(rules, model, settings->models->spec,
                                     &(struct window_size){.rows = 1000000}, &fixture->err),
                     0);
    store_set_rules(fixture->store, rules);
    settings_free(settings);
}

static void write_seconds(struct store_fixture *fixture, const char *input, const char *target,
                          int64_t from)
{
    struct sample_batch batch = {0};
    for (int64_t second = from; second < from + 200; second++) {
        add_number(&batch, input, second * SECOND, sin((double)second));
        add_number(&batch, target, second * SECOND, cos((double)second));
    }
    if (store_fixture_commit(fixture, &batch))
        fail_msg("%s", fixture->err.message);
    sample_batch_free(&batch);
}

static void in_a_full_store_records_keep_a_share_until_a_model_needs_it(void **state)
{
    struct store_fixture *fixture = *state;
    fixture->max_size = 2000000;
    store_fixture_reopen(fixture);
    set_rules(fixture, "m");
    record_seconds(fixture, "m", 0, 400000);
    const struct totals alone = scan_all(fixture, "m");
    assert_true(alone.oldest > 0 && alone.count == 400000 - alone.oldest / SECOND);

    for (int64_t second = 0; second < 40000; second += 200)
        write_seconds(fixture, "loose", "other", second);
    const int64_t share = scan_all(fixture, "m").count;
    assert_true(fixture->pruned > 0 && share > 10000 && share < alone.count / 4);

    int64_t second = 0;
    do {
        write_seconds(fixture, "a", "y", second);
        second += 200;
    } while (catalog_find(&fixture->catalog, "y")->count == second);
    assert_int_equal(scan_all(fixture, "m").count, 0);
}

static void records_go_a_month_after_their_model_unless_it_returns(void **state)
{
    struct store_fixture *fixture = *state;
    set_rules(fixture, "M");
    record_seconds(fixture, "m", 0, 1000);
    store_fixture_pass_time(fixture, 2 * RECORDS_OUTLAST_MODEL);
    for (int removal = 0; removal < 2; removal++) {
        set_rules(fixture, "m");
        store_fixture_pass_time(fixture, DAY);
        set_rules(fixture, "other");
        record_seconds(fixture, "other", 0, 10);
        store_fixture_pass_time(fixture, RECORDS_OUTLAST_MODEL - DAY);
        assert_int_equal(scan_all(fixture, "m").count, 1000);
    }
    store_fixture_pass_time(fixture, DAY);
    assert_int_equal(scan_all(fixture, "m").count, 0);
    assert_int_equal(scan_all(fixture, "other").count, 10);
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM fact WHERE name LIKE 'rem%'"),
                     0);
}

static void salvage_gives_the_records_after_the_samples(void **state)
{
    struct store_fixture *fixture = *state;
    write_seconds(fixture, "a", "y", 0);
    record_seconds(fixture, "m", 0, 5000);
    struct salvage_reader *reader = salvage_reader_open(fixture->folder);
    size_t samples = 0, records = 0;
    for (bool has_more = true; has_more;) {
        struct sample_batch batch = {0};
        struct record_batch found = {0};
        salvage_reader_read(reader, &batch, &found, COMMIT_BYTES);
        assert_true(found.count == 0 || (samples == 400 && record_batch_find(&found, "m", "y")));
        has_more = batch.count + found.count > 0;
        samples += batch.count;
        records += found.count;
        sample_batch_free(&batch);
        record_batch_free(&found);
    }
    salvage_reader_close(reader);
    assert_int_equal(records, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(records_in_any_order_are_read_back_and_the_last_of_a_time_stays),
        store_test(extreme_values_and_a_missing_interval_are_kept),
        store_test(a_trickle_takes_few_bytes_and_a_long_range_few_visits),
        store_test(a_damaged_chunk_is_reported_and_costs_only_itself),
        store_test(in_a_full_store_records_keep_a_share_until_a_model_needs_it),
        store_test(records_go_a_month_after_their_model_unless_it_returns),
        store_test(salvage_gives_the_records_after_the_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
