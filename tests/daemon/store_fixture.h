/* A store in a temporary folder in memory, with the catalog that the daemon would keep beside it.
 */
#ifndef TESTS_STORE_FIXTURE_H
#define TESTS_STORE_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/catalog.h"
#include "store/models.h"
#include "store/upkeep.h"

struct store_fixture {
    char folder[64];
    int64_t max_size, pack_after, now;
    bool is_hurried; /* Before a commit it does only the upkeep that the daemon would wait for. */
    int64_t pruned;
    struct store *store;
    struct catalog catalog;
    struct error err;
};

int store_fixture_set_up(void **state);
int store_fixture_tear_down(void **state);

#define store_test(test)                                                                           \
    cmocka_unit_test_setup_teardown(test, store_fixture_set_up, store_fixture_tear_down)

/* Closes the store, and reads it and its catalog afresh. */
void store_fixture_reopen(struct store_fixture *fixture);

/* Closes the store and removes its files. The folder is left with an empty one in it, "copy". */
void store_fixture_wipe(struct store_fixture *fixture);

/* Does the store's upkeep, commits the batch and takes it into the catalog, as the daemon does. The
 * caller frees the batch. */
int store_fixture_commit(struct store_fixture *fixture, struct sample_batch *batch);

/* Returns how many samples went. */
int64_t store_fixture_erase(struct store_fixture *fixture, const char *channel, int64_t from,
                            int64_t to);

void store_fixture_set_packing(struct store_fixture *fixture, int64_t pack_after);

/* Then does all the upkeep that there is. */
void store_fixture_pass_time(struct store_fixture *fixture, int64_t duration);

int64_t store_fixture_ask(struct store_fixture *fixture, const char *sql); /* For one integer. */

void add_number(struct sample_batch *batch, const char *channel, int64_t time, double number);

/* A repeatable number below `limit`. */
uint32_t random_below(uint64_t *seed, uint32_t limit);

#endif
