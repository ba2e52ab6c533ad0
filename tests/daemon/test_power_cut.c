/* One life of a store, from its first start through settling, packing, checkpoints, new models
 * and pruning, with the power cut or the disk failing at every write and sync. And the same for a
 * migration. */
#include "store_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "frail_disk.h"
#include "store/store_private.h"
#include "store/upkeep.h"

#define MAX_SIZE 1000000
#define MODEL_BYTES 9000

enum {
    BULK_RUN = 80, /* Samples in a commit. They are long words, which fill the store sooner. */
    TRICKLE_RUN = 50
};

/* What has been acknowledged. The channels count up from time 0, and each value starts with its
 * time.
 */
struct ledger {
    int64_t bulk, trickle, version;
};

struct life {
    struct store_fixture *fixture;
    const char *pragma; /* Run after opening. */
    int64_t pack_after;
    struct ledger ledger;

    char copy[64]; /* The folder for what a cut leaves. */
    uint64_t seed, last_state;
    int operations, losses;
    int fail_at, fail_count, fail_code;
};

static int commit_run(struct life *life, const char *channel, int64_t *next, int count)
{
    struct sample_batch batch = {0};
    for (int64_t time = *next; time < *next + count; time++) {
        char word[400];
        uint64_t seed = (uint64_t)time;
        size_t length = (size_t)snprintf(word, sizeof word, "%d ", (int)time);
        while (count == BULK_RUN && length < sizeof word - 1) /* Noise, which hardly compresses. */
            word[length++] = (char)('!' + random_below(&seed, 90));
        word[length] = '\0';
        const struct sample sample = {time, SAMPLE_WORD, .word = word};
        assert_int_equal(sample_batch_add(&batch, channel, &sample, &life->fixture->err), 0);
    }
    const int result = store_fixture_commit(life->fixture, &batch);
    *next += result == 0 ? count : 0;
    sample_batch_free(&batch);
    return result;
}

/* Each byte of a version's file is its number. */
static int commit_model(struct life *life)
{
    struct store *store = life->fixture->store;
    struct error *err = &life->fixture->err;
    char file[MODEL_BYTES];
    struct stored_model model = {.round = "{}", .file = file, .size = sizeof file};
    memset(file, (int)life->ledger.version + 1, sizeof file);
    if (store_begin(store, (struct store_need){.bytes = sizeof file}, err) ||
        store_save_model(store, "m", &model, err) ||
        store_save_deployment(store, "m", &(struct deployment){.serving = model.version}, err) ||
        store_commit(store, err)) {
        store_rollback(store, err);
        return -1;
    }
    life->ledger.version++;
    return 0;
}

static int take_step(struct life *life, int step)
{
    life->fixture->now += HOUR;
    if (step % 9 == 4)
        return commit_model(life);
    if (step % 2 == 0)
        return commit_run(life, "bulk", &life->ledger.bulk, BULK_RUN);
    return commit_run(life, "trickle", &life->ledger.trickle, TRICKLE_RUN);
}

static int64_t ask(struct store *store, const char *sql)
{
    struct error err;
    int64_t value = -1;
    assert_int_equal(database_integer(&store->reader.db, sql, &value, &err), 0);
    return value;
}

static void check_model(struct store *store, int64_t serving)
{
    struct error err;
    struct stored_model model = {0};
    char whole[MODEL_BYTES];
    memset(whole, (int)serving, sizeof whole);
    assert_int_equal(store_read_model(store_reader(store), "m", INT64_MAX, &model, &err),
                     serving > 0);
    assert_int_equal(model.version, serving);
    assert_int_equal(model.size, serving ? sizeof whole : 0);
    assert_memory_equal(model.file, whole, model.size);
    stored_model_free(&model);
}

static bool count_if_right(void *count, const struct sample *sample)
{
    *(int64_t *)count += sample->word && strtol(sample->word, NULL, 10) == sample->time;
    return true;
}

/* Pruning may have taken the oldest, but what is left has no hole and ends with a whole commit. */
static int64_t check_channel(struct store *store, const struct catalog *catalog, const char *name,
                             int run)
{
    const struct channel *channel = catalog_find(catalog, name);
    if (!channel)
        return 0;
    struct error err;
    int64_t right = 0;
    assert_int_equal(store_read_forward(store_reader(store), name, INT64_MIN, INT64_MAX,
                                        count_if_right, &right, &err),
                     0);
    assert_int_equal(right, channel->count);
    assert_int_equal(channel->count, channel->newest.time + 1 - channel->first);
    assert_int_equal((channel->newest.time + 1) % run, 0);
    assert_true(channel->first == 0 || channel->count > 3 * (int64_t)BULK_RUN);
    return channel->newest.time + 1;
}

/* Asserts that the store is sound, and returns whether it has all that was acknowledged. */
static bool has_everything(struct store *store, const struct ledger *ledger)
{
    struct error err;
    struct catalog catalog = {0};
    struct deployment deployment;
    assert_null(store_take_set_aside(store));
    assert_int_equal(ask(store, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    assert_int_equal(store_read_catalog(store_reader(store), &catalog, &err), 0);
    assert_int_equal(store_read_deployment(store_reader(store), "m", &deployment, &err), 0);
    check_model(store, deployment.serving);
    const bool has_all =
        check_channel(store, &catalog, "bulk", BULK_RUN) >= ledger->bulk &&
        check_channel(store, &catalog, "trickle", TRICKLE_RUN) >= ledger->trickle &&
        deployment.serving >= ledger->version;
    catalog_free(&catalog);
    return has_all;
}

static bool survives_cut(struct life *life, uint64_t *seed)
{
    struct error err;
    frail_disk_cut_power(life->copy, seed);
    struct store *store = store_open(life->copy, MAX_SIZE, &err);
    if (!store)
        fail_msg("after cut %d: %s", life->operations, err.message);
    const bool has_all = has_everything(store, &life->ledger);
    store_end_upkeep(store);
    store_close(store);
    return has_all;
}

/* With only what has been synced, unless that case is the last one again, and then with some of the
 * later writes too. */
static int cut_power(void *context)
{
    struct life *life = context;
    life->operations++;
    const struct ledger *ledger = &life->ledger;
    const uint64_t state =
        frail_disk_syncs() + (uint64_t)(ledger->bulk + ledger->trickle + ledger->version);
    const bool is_new = state != life->last_state;
    life->last_state = state;
    life->losses += (is_new && !survives_cut(life, NULL)) || !survives_cut(life, &life->seed);
    return SQLITE_OK;
}

static void start_life(struct life *life, int (*before)(void *context))
{
    struct store_fixture *fixture = life->fixture;
    store_fixture_wipe(fixture);
    frail_disk_install(&(struct frail_disk){before, life});
    fixture->max_size = MAX_SIZE;
    fixture->pack_after = life->pack_after;
    store_fixture_reopen(fixture);
    if (life->pragma)
        sqlite3_exec(fixture->store->reader.db.handle, life->pragma, NULL, NULL, NULL);
}

static void end_life(struct life *life)
{
    store_end_upkeep(life->fixture->store);
    store_close(life->fixture->store);
    life->fixture->store = NULL;
    frail_disk_remove();
}

static void live_with_cuts(struct life *life, int steps)
{
    snprintf(life->copy, sizeof life->copy, "%.50s/copy", life->fixture->folder);
    life->seed = 1;
    start_life(life, cut_power);
    for (int step = 0; step < steps; step++)
        assert_int_equal(take_step(life, step), 0);
    end_life(life);
    print_message("%d of %d cuts lost a commit\n", life->losses, life->operations);
}

static const int64_t packing_settings[] = {STORE_NEVER_PACKS, 0, 2 * HOUR};

static void a_power_cut_at_any_write_or_sync_loses_nothing(void **state)
{
    for (size_t i = 0; i < ARRAY_LENGTH(packing_settings); i++) {
        struct life life = {.fixture = *state, .pack_after = packing_settings[i]};
        live_with_cuts(&life, life.pack_after < 0 ? 29 : 38);
        assert_int_equal(life.losses, 0);
        assert_true(life.fixture->pruned > 0);
    }
}

static void the_same_cuts_lose_commits_with_synchronous_normal(void **state)
{
    struct life life = {.fixture = *state,
                        .pragma = "PRAGMA synchronous = NORMAL",
                        .pack_after = STORE_NEVER_PACKS};
    live_with_cuts(&life, 8);
    assert_true(life.losses > 0);
}

static int fail_in_time(void *context)
{
    struct life *life = context;
    if (life->fail_at == 0 || ++life->operations < life->fail_at || life->fail_count == 0)
        return SQLITE_OK;
    life->fail_count--;
    return life->fail_code;
}

/* Returns false once the life is too short to meet the failure. */
static bool live_with_failure(struct life life, int fail_at)
{
    const int fail_count = life.fail_count;
    start_life(&life, fail_in_time);
    life.fail_at = fail_at;
    for (int step = 0; step < 8; step++) {
        if (take_step(&life, step) == 0)
            continue;
        assert_int_equal(life.fixture->err.code, ERROR_STORAGE);
        assert_non_null(strstr(life.fixture->err.message, life.fixture->folder));
        life.fail_at = 0;
        assert_int_equal(take_step(&life, step), 0);
    }
    life.fail_at = 0;
    assert_true(has_everything(life.fixture->store, &life.ledger));
    end_life(&life);
    return life.fail_count < fail_count;
}

static void after_a_failure_of_any_write_or_sync_the_next_commit_works(void **state)
{
    for (size_t i = 0; i < ARRAY_LENGTH(packing_settings); i++) {
        struct life once = {.fixture = *state, .pack_after = packing_settings[i]}, lasting = once;
        once.fail_count = 1;
        once.fail_code = SQLITE_IOERR_WRITE;
        lasting.fail_count = INT32_MAX;
        lasting.fail_code = SQLITE_FULL;
        int fail_at = 1;
        while (live_with_failure(once, fail_at) && live_with_failure(lasting, fail_at))
            fail_at++;
        print_message("%d operations failed in turn\n", fail_at - 1);
        assert_true(fail_at > 100);
    }
}

/* A number that changes with any sample or model. */
static const char digest[] =
    "SELECT (SELECT count(*) + sum(time / 1000000000 % 9973 * (length(channel) + 1000 * "
    "length(quote(value)))) FROM samples) + (SELECT sum(version * length(file)) FROM model)";

struct migration {
    struct life life; /* First, for fail_in_time(). */
    int64_t digest;
    bool cuts;
};

/* Copies it through SQLite, so that the frail disk knows it. */
static int64_t install_format_1(const char *folder)
{
    struct error err;
    struct database released, copy;
    int64_t sum = 0;
    assert_int_equal(database_open(&released, "file:" RELEASED, "database-1.db?immutable=1",
                                   SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL, &err),
                     0);
    assert_int_equal(database_open(&copy, folder, STORE_FILE_NAME,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL, &err),
                     0);
    sqlite3_backup *backup = sqlite3_backup_init(copy.handle, "main", released.handle, "main");
    assert_int_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    sqlite3_backup_finish(backup);
    assert_int_equal(database_integer(&released, digest, &sum, &err), 0);
    database_close(&released);
    database_close(&copy);
    return sum;
}

static void check_migrated(const char *folder, int64_t sum)
{
    struct error err;
    struct store *store = store_open(folder, MAX_SIZE, &err);
    if (!store)
        fail_msg("%s", err.message);
    assert_null(store_take_set_aside(store));
    assert_int_equal(ask(store, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    assert_int_equal(ask(store, "PRAGMA user_version"), 4);
    assert_int_equal(ask(store, "SELECT count(*) FROM record"), 0);
    assert_int_equal(ask(store, digest), sum);
    store_end_upkeep(store);
    store_close(store);
}

static int cut_or_fail_migration(void *context)
{
    struct migration *migration = context;
    for (int i = 0; migration->cuts && i < 2; i++) {
        frail_disk_cut_power(migration->life.copy, i ? &migration->life.seed : NULL);
        check_migrated(migration->life.copy, migration->digest);
    }
    return fail_in_time(&migration->life);
}

/* Returns whether it was long enough to meet the failure. With `fail_at` 0, the power is cut. */
static bool migrate(struct store_fixture *fixture, int fail_at)
{
    struct error err;
    struct migration migration = {.life = {.fail_count = INT32_MAX, .fail_code = SQLITE_FULL}};
    snprintf(migration.life.copy, sizeof migration.life.copy, "%.50s/copy", fixture->folder);
    store_fixture_wipe(fixture);
    frail_disk_install(&(struct frail_disk){cut_or_fail_migration, &migration});
    migration.digest = install_format_1(fixture->folder);
    migration.cuts = fail_at == 0;
    migration.life.fail_at = fail_at;
    store_close(store_open(fixture->folder, MAX_SIZE, &err));
    frail_disk_remove();
    check_migrated(fixture->folder, migration.digest);
    return migration.life.fail_count < INT32_MAX;
}

static void a_migration_survives_a_power_cut_or_a_full_disk_at_any_point(void **state)
{
    migrate(*state, 0);
    int fail_at = 1;
    while (migrate(*state, fail_at))
        fail_at++;
    assert_true(fail_at > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(a_power_cut_at_any_write_or_sync_loses_nothing),
        store_test(the_same_cuts_lose_commits_with_synchronous_normal),
        store_test(after_a_failure_of_any_write_or_sync_the_next_commit_works),
        store_test(a_migration_survives_a_power_cut_or_a_full_disk_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
