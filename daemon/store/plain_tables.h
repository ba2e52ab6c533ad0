/* The samples that are not packed: a row each, which any SQLite can read. Private to the store. All
 * changes happen inside a transaction.
 *
 * Rounds read channel by channel, so samples belong in `settled`, which is keyed that way. But a
 * commit rewrites a page for each channel that it touches there, which would wear an SD card out
 * when many channels each bring a few samples. Those go to `arrival`, a write buffer that is keyed
 * by time within each bank of BANK_CHANNELS channels, and so grows at one place for each bank. When
 * a bank is full its samples "settle": they move together, enough of them to fill the pages. This
 * is a log-structured merge tree of two levels. A sample is in one of them, never in both. */
#ifndef STORE_PLAIN_TABLES_H
#define STORE_PLAIN_TABLES_H

#include <stdbool.h>
#include <stdint.h>

#include "features/retention.h"
#include "store/database.h"
#include "store/sample_batch.h"
#include "store/space.h"

/* Start with `db` and `space` set and the rest zero, and count the banks. */
struct plain_tables {
    struct database *db;
    const struct space *space;

    int64_t now; /* When the samples at hand were stored. */
    /* If not 0, `age` notes what enters `settled` when, in a row for each channel and such time. */
    int64_t age_period;

    struct bank {
        int64_t rows;  /* No fewer than it has. */
        int64_t since; /* When the first of them came. */
    } * banks;
    size_t bank_count;
    int64_t arrivals; /* The sum of their rows. */

    struct arrival *queue; /* On their way to `arrival`. */
    size_t queue_count, queue_capacity;
};

/* After opening, and after settling has been rolled back. */
int plain_count_banks(struct plain_tables *tables, struct error *err);
void plain_tables_free(struct plain_tables *tables);

/* Returns 1 if either table has a sample of the channel in that span, or 0, or -1. */
int plain_has_sample(struct database *db, int64_t channel, struct span span, struct error *err);

/* One channel's entries of a batch. Those with the same time are in the batch's order. */
struct entries {
    int64_t channel; /* Its id. */
    struct batch_entry **items;
    size_t count;
    struct span span; /* Holds them all. */
    bool is_disordered, only_adds;
};

/* Stores them and sets their outcomes, though some only by plain_finish(). `may_settle` lets them
 * pass `arrival` by. After a failure, set `queue_count` to 0. */
int plain_append(struct plain_tables *tables, const struct entries *entries, bool may_settle,
                 struct error *err);
int plain_finish(struct plain_tables *tables, bool only_adds, struct error *err);

/* Finds a bank that is full, or that has had rows since this time. Returns 1, or 0, or -1. */
int plain_find_due_bank(struct plain_tables *tables, int64_t since, size_t *bank,
                        struct error *err);

/* Moves as many as fit in `budget` bytes of the log, and `room` bytes of the database. */
int plain_settle(struct plain_tables *tables, size_t bank, int64_t budget, int64_t room,
                 struct error *err);

/* Notes in `age` that all of `settled` was there by `now`. */
int plain_note_all_ages(struct plain_tables *tables, struct error *err);

/* Removes a channel's samples in that span. Adds how many of them had not settled to *arrived. */
int plain_erase(struct database *db, int64_t channel, struct span span, int64_t *arrived,
                struct error *err);

/* Adds to a channel's stored `count` and `revision`. Those leave out the two write buffers, whose
 * samples stand for one revision each by being there. */
int channel_add_counts(struct database *db, int64_t channel, int64_t samples, int64_t revisions,
                       struct error *err);

#endif
