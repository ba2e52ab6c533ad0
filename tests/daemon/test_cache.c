#include "store_fixture.h"

#include "base/times.h"
#include "config/load.h"
#include "samples/cache.h"

#define REACH (30 * SECOND) /* The hold of three steps. */

/* Stands for the samples of a scan, in their order. */
struct digest {
    uint64_t hash;
    size_t count, limit;
};

static bool digest_sample(void *context, const struct sample *sample)
{
    struct digest *digest = context;
    const uint64_t value = sample->word ? (uint64_t)sample->word[0] : (uint64_t)sample->number;
    digest->hash = (digest->hash * 31 + (uint64_t)sample->time) * 31 + value;
    return ++digest->count < digest->limit;
}

#define MODEL "[model y]\ntarget = y\nstep = 10s\n"

static struct cache *load_cache_for(struct store_fixture *fixture, const char *config,
                                    size_t budget, int64_t now)
{
    struct error *err = &fixture->err;
    struct settings *settings = settings_parse(config, "test", "/", NULL, err);
    struct cache *cache = cache_create(budget, err);
    const struct sample_source store = store_reader_source(store_reader(fixture->store));
    assert_int_equal(cache_track(cache, settings->models[0].spec, settings, err), 0);
    assert_int_equal(cache_fill(cache, &store, now, err), 0);
    settings_free(settings);
    return cache;
}

static struct cache *load_cache(struct store_fixture *fixture, size_t budget, int64_t now)
{
    return load_cache_for(fixture, MODEL "inputs = a\n", budget, now);
}

static void commit(struct store_fixture *fixture, struct cache *cache, struct sample_batch *batch,
                   int64_t now)
{
    assert_int_equal(store_fixture_commit(fixture, batch), 0);
    cache_apply(cache, batch, now);
    sample_batch_free(batch);
}

/* Returns whether memory could answer, and requires that it then answers as the store does. */
static bool answers(struct store_fixture *fixture, struct cache *cache, int64_t after,
                    int64_t until, size_t limit)
{
    struct cache_reader reader = {cache, .budget = SIZE_MAX};
    const struct sample_source memory = cache_source(&reader);
    const struct sample_source store = store_reader_source(store_reader(fixture->store));
    struct digest got = {.limit = limit}, wanted = {.limit = limit};
    if (memory.scan(memory.context, "A", after, until, digest_sample, &got, &fixture->err)) {
        assert_true(reader.missed);
        return false;
    }
    store.scan(store.context, "A", after, until, digest_sample, &wanted, &fixture->err);
    assert_int_equal(got.count, wanted.count);
    assert_int_equal(got.hash, wanted.hash);
    return true;
}

static void memory_gives_what_the_store_would_or_says_that_it_cannot(void **state)
{
    struct store_fixture *fixture = *state;
    struct cache *cache = load_cache(fixture, 1000, 0);
    uint64_t seed = 1;
    int declined = 0;
    for (int64_t now = 0; now < 1500 * SECOND; now += 5 * SECOND) {
        struct sample_batch batch = {0};
        for (uint32_t i = random_below(&seed, 6); i > 0; i--)
            add_number(&batch, "a", now - random_below(&seed, 60) * SECOND, i);
        const struct sample word = {now - SECOND, SAMPLE_WORD, 0, "idle"};
        if (random_below(&seed, 4) == 0)
            sample_batch_add(&batch, "a", &word, &fixture->err);
        commit(fixture, cache, &batch, now);
        if (random_below(&seed, 20) == 0) {
            cache_free(cache);
            cache = load_cache(fixture, 1000, now);
        }
        assert_true(answers(fixture, cache, now - REACH, now, SIZE_MAX));
        const int64_t until = now - random_below(&seed, 60) * SECOND;
        declined += !answers(fixture, cache, until - REACH, until, SIZE_MAX);
    }
    assert_in_range(declined, 1, 299);
    cache_free(cache);
}

static void the_last_sample_of_a_silent_channel_is_kept(void **state)
{
    struct store_fixture *fixture = *state;
    struct cache *cache = load_cache(fixture, 1000, DAY);
    struct sample_batch batch = {0};
    for (int second = 0; second < 10; second++)
        add_number(&batch, "a", second * SECOND, second);
    commit(fixture, cache, &batch, DAY);
    assert_true(answers(fixture, cache, INT64_MIN, DAY, 1));
    assert_false(answers(fixture, cache, INT64_MIN, DAY, 2));
    cache_free(cache);
}

static void a_flood_is_held_only_up_to_the_budget(void **state)
{
    struct store_fixture *fixture = *state;
    struct cache *live = load_cache(fixture, 100, 0);
    struct sample_batch batch = {0};
    for (int time = 0; time < 1000; time++)
        add_number(&batch, "a", time, time);
    commit(fixture, live, &batch, 1000);

    struct cache *both[] = {live, load_cache(fixture, 100, 1000)};
    for (size_t i = 0; i < 2; i++) {
        assert_true(answers(fixture, both[i], 899, 1000, SIZE_MAX));
        assert_false(answers(fixture, both[i], 898, 1000, SIZE_MAX));
        cache_free(both[i]);
    }
}

static void a_scan_that_is_too_long_for_its_budget_is_whole_when_shared(void **state)
{
    struct store_fixture *fixture = *state;
    struct cache *cache = load_cache(fixture, 100000, 0);
    struct sample_batch batch = {0};
    for (int i = 1; i <= 3000; i++)
        add_number(&batch, "a", i * MILLISECOND, i);
    commit(fixture, cache, &batch, 3 * SECOND);

    struct cache_reader brief = {cache, .budget = 2999}, shared = {.cache = cache_share(cache)};
    const struct sample_source sources[] = {cache_source(&brief), cache_shared_source(&shared),
                                            store_reader_source(store_reader(fixture->store))};
    struct digest digests[3];
    for (size_t i = 0; i < 3; i++) {
        digests[i] = (struct digest){.limit = SIZE_MAX};
        assert_int_equal(sources[i].scan(sources[i].context, "a", 0, INT64_MAX, digest_sample,
                                         &digests[i], &fixture->err),
                         i == 0 ? -1 : 0);
        if (i < 2)
            cache_free(cache); /* The share outlasts the owner. */
    }
    assert_true(brief.is_spent && !brief.missed);
    assert_int_equal(digests[1].count, 3000);
    assert_int_equal(digests[1].hash, digests[2].hash);
}

static void many_late_samples_cost_what_lies_before_them(void **state)
{
    struct store_fixture *fixture = *state;
    struct cache *cache = load_cache(fixture, 100000, 0);
    struct sample_batch batch = {0};
    for (int i = 1; i <= 3000; i++)
        add_number(&batch, "a", i * MILLISECOND, i);
    commit(fixture, cache, &batch, 3 * SECOND);
    for (int i = 1; i <= 2000; i++)
        add_number(&batch, "a", i * MILLISECOND + 1, -i);
    assert_int_equal(store_fixture_commit(fixture, &batch), 0);
    assert_false(cache_apply(cache, &batch, 3 * SECOND));
    assert_false(answers(fixture, cache, SECOND, 3 * SECOND, SIZE_MAX));
    assert_true(answers(fixture, cache, 2 * SECOND + 1, 3 * SECOND, SIZE_MAX));
    sample_batch_free(&batch);
    cache_free(cache);
}

static void the_future_is_held_whole_or_else_its_nearer_part(void **state)
{
    static const char config[] = MODEL "known = a\nhorizon = 1h\n[channel a]\nahead = 7d\n";
    struct store_fixture *fixture = *state;
    struct cache *caches[] = {load_cache_for(fixture, config, 100000, 0),
                              load_cache_for(fixture, config, 300, 0), NULL, NULL};
    struct sample_batch batch = {0};
    for (int minute = 0; minute <= 24 * 60; minute++)
        add_number(&batch, "a", minute * MINUTE, minute);
    assert_int_equal(store_fixture_commit(fixture, &batch), 0);
    assert_true(cache_apply(caches[0], &batch, 0) && cache_apply(caches[1], &batch, 0));
    sample_batch_free(&batch);
    caches[2] = load_cache_for(fixture, config, 100000, 0);
    caches[3] = load_cache_for(fixture, config, 300, 0);

    for (size_t i = 0; i < 4; i++) {
        const bool is_roomy = i % 2 == 0;
        assert_true(answers(fixture, caches[i], -REACH, 2 * HOUR, SIZE_MAX));
        assert_int_equal(answers(fixture, caches[i], -REACH, DAY, SIZE_MAX), is_roomy);
        assert_false(cache_is_running_out(caches[i], HOUR));
        assert_int_equal(cache_is_running_out(caches[i], 70 * MINUTE), !is_roomy);
        cache_free(caches[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(many_late_samples_cost_what_lies_before_them),
        store_test(a_scan_that_is_too_long_for_its_budget_is_whole_when_shared),
        store_test(memory_gives_what_the_store_would_or_says_that_it_cannot),
        store_test(the_last_sample_of_a_silent_channel_is_kept),
        store_test(the_future_is_held_whole_or_else_its_nearer_part),
        store_test(a_flood_is_held_only_up_to_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
