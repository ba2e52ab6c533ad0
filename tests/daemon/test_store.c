#include "store_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "store/store_private.h"

enum {
    CHANNELS = 3,
    TIMES = 30000
};

static const char *const names[CHANNELS] = {"a", "Flow Rate", "c"};

/* What should be stored. A value of 0 is no sample. */
struct ledger {
    uint8_t values[CHANNELS][TIMES];
    int64_t changes[CHANNELS];
};

struct comparison {
    const uint8_t *values;
    int64_t count, newest, oldest;
};

static sqlite3 *handle_of(const struct store_fixture *fixture)
{
    return store_reader(fixture->store)->db.handle;
}

static bool compare_sample(void *context, const struct sample *sample)
{
    struct comparison *seen = context;
    assert_true(seen->count == 0 || sample->time < seen->oldest);
    assert_true(sample->number == seen->values[sample->time]);
    if (seen->count++ == 0)
        seen->newest = sample->time;
    seen->oldest = sample->time;
    return true;
}

static void check_against(struct store_fixture *fixture, const struct ledger *ledger)
{
    struct store_reader *reader = store_reader_open(fixture->folder, &fixture->err);
    assert_non_null(reader);
    const struct sample_source source = store_reader_source(reader);
    for (size_t c = 0; c < CHANNELS; c++) {
        int64_t count = 0;
        for (size_t time = 0; time < TIMES; time++)
            count += ledger->values[c][time] != 0;
        struct comparison seen = {.values = ledger->values[c]};
        assert_int_equal(source.scan(source.context, names[c], INT64_MIN, INT64_MAX, compare_sample,
                                     &seen, &fixture->err),
                         0);
        assert_int_equal(seen.count, count);

        const struct channel *channel = catalog_find(&fixture->catalog, names[c]);
        assert_int_equal(channel->count, count);
        assert_int_equal(channel->revision, ledger->changes[c]);
        assert_int_equal(channel->first, seen.oldest);
        assert_int_equal(channel->newest.time, seen.newest);
        assert_true(channel->newest.number == ledger->values[c][seen.newest]);
    }
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM samples"),
                     fixture->catalog.samples);
    store_reader_close(reader);
}

static void commit_random_batch(struct store_fixture *fixture, struct ledger *ledger,
                                uint64_t *seed)
{
    struct sample_batch batch = {0};
    const uint32_t size = random_below(seed, 8) ? 150 : 400;
    const uint32_t first = random_below(seed, TIMES - 200);
    for (uint32_t i = 0; i < size; i++) {
        const uint32_t c = random_below(seed, CHANNELS), time = first + random_below(seed, 200);
        const uint8_t value = (uint8_t)(1 + random_below(seed, 3));
        add_number(&batch, names[c], time, value);
        ledger->changes[c] += ledger->values[c][time] != value;
        ledger->values[c][time] = value;
    }
    assert_int_equal(store_fixture_commit(fixture, &batch), 0);
    sample_batch_free(&batch);
}

static void trickles_bulk_and_replacements_agree_with_a_ledger(void **state)
{
    struct store_fixture *fixture = *state;
    static struct ledger ledger;
    uint64_t seed = 1;
    for (int i = 1; i <= 400; i++) {
        commit_random_batch(fixture, &ledger, &seed);
        if (i % 100 != 0)
            continue;
        check_against(fixture, &ledger);
        store_fixture_reopen(fixture);
        check_against(fixture, &ledger);
    }
    assert_in_range(store_fixture_ask(fixture, "SELECT count(*) FROM arrival"), 1, 16383);
    assert_true(store_fixture_ask(fixture, "SELECT count(*) FROM settled") > 16384);
}

static void a_full_disk_changes_nothing_and_writing_resumes(void **state)
{
    struct store_fixture *fixture = *state;
    struct sample_batch batch = {0};
    for (int time = 0; time < 5000; time++)
        add_number(&batch, "a", time, 1);
    store_fixture_pass_time(fixture, 0);
    sqlite3_exec(handle_of(fixture), "PRAGMA max_page_count = 1", NULL, NULL, NULL);
    assert_int_equal(store_fixture_commit(fixture, &batch), -1);
    assert_int_equal(fixture->err.code, ERROR_STORAGE);
    assert_non_null(strstr(fixture->err.message, "full"));
    assert_null(catalog_find(&fixture->catalog, "a"));
    assert_int_equal(store_fixture_ask(fixture, "SELECT count(*) FROM samples"), 0);

    sqlite3_exec(handle_of(fixture), "PRAGMA max_page_count = 100000", NULL, NULL, NULL);
    assert_int_equal(store_fixture_commit(fixture, &batch), 0);
    sample_batch_free(&batch);
    store_fixture_reopen(fixture);
    assert_int_equal(catalog_find(&fixture->catalog, "A")->count, 5000);
    struct timeline_marks marks;
    assert_int_equal(store_read_arrival(store_reader(fixture->store), &marks, &fixture->err), 0);
    assert_int_equal(marks.newest, DAY);
}

static void a_batch_that_only_adds_replaces_nothing(void **state)
{
    struct store_fixture *fixture = *state;
    for (int value = 1; value <= 2; value++) {
        struct sample_batch batch = {.only_adds = true};
        for (int time = 0; time < 50 * value; time++)
            add_number(&batch, "a", time, value);
        assert_int_equal(store_fixture_commit(fixture, &batch), 0);
        sample_batch_free(&batch);
    }
    assert_int_equal(store_fixture_ask(fixture, "SELECT sum(value) FROM samples"), 50 + 2 * 50);
}

static void commits_are_durable_and_space_can_be_given_back(void **state)
{
    struct store_fixture *fixture = *state;
    store_fixture_reopen(fixture);
    assert_int_equal(store_fixture_ask(fixture, "PRAGMA synchronous"), 2);
    assert_int_equal(store_fixture_ask(fixture, "PRAGMA auto_vacuum"), 2);
    assert_int_equal(
        store_fixture_ask(fixture, "SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
}

static void any_number_of_statements_can_be_prepared(void **state)
{
    struct store_fixture *fixture = *state;
    static char queries[300][16];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 300; i++) {
            snprintf(queries[i], sizeof queries[i], "SELECT %d", i);
            assert_int_equal(store_fixture_ask(fixture, queries[i]), i);
        }
    }
}

/* Returns the result of resolving it. */
static int commit_to(struct store_fixture *fixture, struct sample_batch *batch, int number)
{
    char name[16];
    snprintf(name, sizeof name, "pid=%d", number);
    add_number(batch, name, 1, number);
    if (catalog_resolve(&fixture->catalog, batch, 3, &fixture->err))
        return -1;
    assert_int_equal(store_fixture_commit(fixture, batch), 0);
    return 0;
}

static void a_channel_that_is_empty_and_not_held_gives_its_place_to_a_new_one(void **state)
{
    struct store_fixture *fixture = *state;
    struct sample_batch batches[4] = {0};
    for (int64_t pack_after = STORE_NEVER_PACKS; pack_after <= 0; pack_after++) {
        store_fixture_wipe(fixture);
        fixture->pack_after = pack_after;
        store_fixture_reopen(fixture);
        for (int i = 0; i < 3; i++)
            assert_int_equal(commit_to(fixture, &batches[i], i), 0);
        assert_int_equal(store_fixture_erase(fixture, "pid=1", 0, 1), 1);
        assert_int_equal(commit_to(fixture, &batches[3], 3), -1);
        for (int i = 0; i < 4; i++)
            sample_batch_free(&batches[i]);
        assert_int_equal(commit_to(fixture, &batches[3], 3), 0);
        sample_batch_free(&batches[3]);
        assert_null(catalog_expect(&fixture->catalog, "pid=1", &fixture->err));

        store_fixture_reopen(fixture);
        const struct channel *channel = catalog_find(&fixture->catalog, "pid=3");
        assert_true(channel->id == 2 && channel->count == 1 && channel->newest.number == 3);
    }
}

static void another_programs_database_is_refused(void **state)
{
    struct store_fixture *fixture = *state;
    sqlite3_exec(handle_of(fixture), "PRAGMA application_id = 0", NULL, NULL, NULL);
    assert_null(store_open(fixture->folder, fixture->max_size, &fixture->err));
    assert_non_null(strstr(fixture->err.message, "another program's"));
}

/* The bytes that this process has handed to write() and its like, or -1. */
static int64_t bytes_written(void)
{
    char text[512] = "";
    FILE *file = fopen("/proc/self/io", "r");
    if (!file)
        return -1;
    const size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    const char *count = size ? strstr(text, "wchar:") : NULL;
    return count ? strtoll(count + strlen("wchar:"), NULL, 10) : -1;
}

/* Returns the bytes written for each sample, at 1 Hz with a commit every five seconds. */
static int64_t wear_of_trickle(struct store_fixture *fixture, int channels, int64_t seconds)
{
    const int64_t before = bytes_written();
    if (before < 0) {
        print_message("the kernel does not count this process's writes\n");
        skip();
    }
    uint64_t seed = 1;
    for (int64_t second = 0; second < seconds;) {
        struct sample_batch batch = {0};
        for (const int64_t end = second + 5; second < end; second++) {
            for (int c = 0; c < channels; c++) {
                char name[16];
                snprintf(name, sizeof name, "c%d", c);
                add_number(&batch, name, 20000 * DAY + second * SECOND,
                           random_below(&seed, 100000) / 7.0);
            }
        }
        assert_int_equal(store_fixture_commit(fixture, &batch), 0);
        sample_batch_free(&batch);
    }
    store_fixture_reopen(fixture);
    const int64_t each = (bytes_written() - before) / fixture->catalog.samples;
    print_message("%lld bytes written a sample\n", (long long)each);
    return each;
}

static void a_trickle_costs_at_most_400_bytes_a_sample(void **state)
{
    assert_in_range(wear_of_trickle(*state, 32, 2100), 1, 400);
}

static void so_does_one_into_1000_channels(void **state)
{
    assert_in_range(wear_of_trickle(*state, 1000, 300), 1, 400);
}

static void packed_it_costs_at_most_75(void **state)
{
    store_fixture_set_packing(*state, 0);
    assert_in_range(wear_of_trickle(*state, 1000, 600), 1, 75);
}

static int64_t version_up_to(struct store_fixture *fixture, const char *name, int64_t latest)
{
    struct stored_model model = {0};
    store_read_model(store_reader(fixture->store), name, latest, &model, &fixture->err);
    const int64_t version = model.version;
    if (version)
        assert_memory_equal(model.file, "a\0b", 3);
    stored_model_free(&model);
    return version;
}

static void each_model_counts_its_versions_and_keeps_the_newest(void **state)
{
    struct store_fixture *fixture = *state;
    struct stored_model model = {.round = "{}", .file = "a\0b", .size = 3};
    assert_int_equal(store_save_model(fixture->store, "co", &model, &fixture->err), 0);
    for (int version = 1; version <= STORE_VERSIONS_KEPT + 2; version++) {
        assert_int_equal(store_save_model(fixture->store, "NOx", &model, &fixture->err), 0);
        assert_int_equal(model.version, version);
    }
    assert_int_equal(version_up_to(fixture, "nox", INT64_MAX), STORE_VERSIONS_KEPT + 2);
    assert_int_equal(version_up_to(fixture, "nox", 3), 3);
    assert_int_equal(version_up_to(fixture, "nox", 2), 0);
    assert_int_equal(version_up_to(fixture, "co", INT64_MAX), 1);
}

static void the_serving_version_is_kept_however_old(void **state)
{
    struct store_fixture *fixture = *state;
    struct stored_model model = {.round = "{}", .file = "a\0b", .size = 3};
    assert_int_equal(store_save_deployment(fixture->store, "NOx",
                                           &(struct deployment){.serving = 1}, &fixture->err),
                     0);
    for (int version = 1; version <= STORE_VERSIONS_KEPT + 2; version++)
        assert_int_equal(store_save_model(fixture->store, "nox", &model, &fixture->err), 0);
    assert_int_equal(version_up_to(fixture, "nox", 2), 1);
}

static void check_entry(void *next, const char *entry)
{
    assert_int_equal(strtol(entry, NULL, 10), (*(int *)next)++);
}

static void history_keeps_its_newest_entries_in_order(void **state)
{
    struct store_fixture *fixture = *state;
    assert_int_equal(store_begin(fixture->store, (struct store_need){0}, &fixture->err), 0);
    assert_int_equal(store_add_history(fixture->store, "co", "-1", &fixture->err), 0);
    for (int i = 0; i < STORE_HISTORY_KEPT + 5; i++) {
        char entry[16];
        snprintf(entry, sizeof entry, "%d", i);
        assert_int_equal(store_add_history(fixture->store, "NOx", entry, &fixture->err), 0);
    }
    assert_int_equal(store_commit(fixture->store, &fixture->err), 0);
    int next = 5, other = -1;
    store_read_history(store_reader(fixture->store), "nox", check_entry, &next, &fixture->err);
    store_read_history(store_reader(fixture->store), "co", check_entry, &other, &fixture->err);
    assert_true(next == STORE_HISTORY_KEPT + 5 && other == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(trickles_bulk_and_replacements_agree_with_a_ledger),
        store_test(a_full_disk_changes_nothing_and_writing_resumes),
        store_test(a_batch_that_only_adds_replaces_nothing),
        store_test(commits_are_durable_and_space_can_be_given_back),
        store_test(any_number_of_statements_can_be_prepared),
        store_test(a_channel_that_is_empty_and_not_held_gives_its_place_to_a_new_one),
        store_test(another_programs_database_is_refused),
        store_test(a_trickle_costs_at_most_400_bytes_a_sample),
        store_test(so_does_one_into_1000_channels),
        store_test(packed_it_costs_at_most_75),
        store_test(each_model_counts_its_versions_and_keeps_the_newest),
        store_test(the_serving_version_is_kept_however_old),
        store_test(history_keeps_its_newest_entries_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
