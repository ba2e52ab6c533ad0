#include "store_fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/times.h"
#include "store/database.h"
#include "store/samples.h"
#include "store/upkeep.h"

void store_fixture_set_packing(struct store_fixture *fixture, int64_t pack_after)
{
    struct store_rules *rules = store_rules_create(fixture->max_size, pack_after, &fixture->err);
    assert_non_null(rules);
    store_set_rules(fixture->store, rules);
    fixture->pack_after = pack_after;
}

void store_fixture_reopen(struct store_fixture *fixture)
{
    store_end_upkeep(fixture->store);
    store_close(fixture->store);
    catalog_free(&fixture->catalog);
    fixture->store = store_open(fixture->folder, fixture->max_size, &fixture->err);
    assert_non_null(fixture->store);
    store_fixture_set_packing(fixture, fixture->pack_after);
    assert_int_equal(
        store_read_catalog(store_reader(fixture->store), &fixture->catalog, &fixture->err), 0);
}

int store_fixture_set_up(void **state)
{
    static struct store_fixture fixture;
    fixture = (struct store_fixture){.folder = "/dev/shm/tanhd-store-XXXXXX",
                                     .max_size = 2000000000,
                                     .pack_after = STORE_NEVER_PACKS,
                                     .now = DAY};
    assert_non_null(mkdtemp(fixture.folder));
    store_fixture_reopen(&fixture);
    *state = &fixture;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int store_fixture_tear_down(void **state)
{
    struct store_fixture *fixture = *state;
    store_end_upkeep(fixture->store);
    store_close(fixture->store);
    catalog_free(&fixture->catalog);
    return nftw(fixture->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void store_fixture_wipe(struct store_fixture *fixture)
{
    char copy[sizeof fixture->folder + 8];
    snprintf(copy, sizeof copy, "%s/copy", fixture->folder);
    assert_int_equal(store_fixture_tear_down((void **)&fixture), 0);
    fixture->store = NULL;
    fixture->pruned = 0;
    assert_true(mkdir(fixture->folder, 0700) == 0 && mkdir(copy, 0700) == 0);
}

/* Its failure is no reason not to try a commit. */
static void keep_up(struct store_fixture *fixture, int64_t bytes, bool is_hurried)
{
    enum upkeep_state state;
    do {
        struct store_news news = {0};
        state = store_upkeep(fixture->store, bytes, &news, &fixture->err);
        if (news.set_aside)
            catalog_empty(&fixture->catalog);
        for (size_t i = 0; i < news.erasure_count; i++) {
            fixture->pruned += news.erasures[i].count;
            catalog_erase(&fixture->catalog, &news.erasures[i]);
        }
        catalog_erase(&fixture->catalog, &news.loss);
        store_news_free(&news);
    } while (state > (is_hurried ? UPKEEP_PENDING : UPKEEP_DONE));
}

void store_fixture_pass_time(struct store_fixture *fixture, int64_t duration)
{
    fixture->now += duration;
    store_set_time(fixture->store, fixture->now);
    keep_up(fixture, 0, false);
}

int64_t store_fixture_ask(struct store_fixture *fixture, const char *sql)
{
    int64_t value = -1;
    if (database_integer(&store_reader(fixture->store)->db, sql, &value, &fixture->err))
        fail_msg("%s", fixture->err.message);
    return value;
}

int64_t store_fixture_erase(struct store_fixture *fixture, const char *channel, int64_t from,
                            int64_t to)
{
    struct store *store = fixture->store;
    const struct channel *found = catalog_find(&fixture->catalog, channel);
    int64_t count = 0;
    for (bool has_more = found; has_more;) {
        struct erasure erasure = {found->id, from, .to = to};
        if (store_begin(store, (struct store_need){.frees = true}, &fixture->err) ||
            store_erase(store, &erasure, &fixture->err) || store_commit(store, &fixture->err))
            fail_msg("%s", fixture->err.message);
        count += erasure.count;
        catalog_erase(&fixture->catalog, &erasure);
        has_more = erasure.reached < to;
        from = erasure.reached + 1;
    }
    return count;
}

int store_fixture_commit(struct store_fixture *fixture, struct sample_batch *batch)
{
    struct error *err = &fixture->err;
    struct store *store = fixture->store;
    keep_up(fixture, batch->bytes, fixture->is_hurried);
    if (catalog_resolve(&fixture->catalog, batch, SIZE_MAX, err) ||
        store_begin(store, (struct store_need){.bytes = batch->bytes}, err) ||
        store_note_arrival(store, &(struct timeline_marks){.newest = fixture->now}, err) ||
        store_append(store, batch, err) || store_commit(store, err)) {
        store_rollback(store, err);
        return -1;
    }
    catalog_apply(&fixture->catalog, batch);
    return 0;
}

void add_number(struct sample_batch *batch, const char *channel, int64_t time, double number)
{
    struct error err;
    const struct sample sample = {.time = time, .kind = SAMPLE_NUMBER, .number = number};
    assert_int_equal(sample_batch_add(batch, channel, &sample, &err), 0);
}

uint32_t random_below(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % limit;
}
