/* The operator's marks, as the store keeps them. */
#ifndef STORE_MARK_TABLE_H
#define STORE_MARK_TABLE_H

#include "features/marks.h"
#include "store/reader.h"

struct store;

#define STORE_MOST_MARKS 10000

/* SQL for about how many bytes they take. */
#define MARK_BYTES                                                                                 \
    "total(64 + length(CAST(ifnull(model, '') || ifnull(channel, '') || ifnull(note, '') AS "      \
    "BLOB)))"

/* Adds those that overlap the times `from` to `to`, in the order of their numbers. */
int store_read_marks(struct store_reader *reader, int64_t from, int64_t to, struct mark_list *marks,
                     struct error *err);
/* Adds the one of that number. Returns 1, or 0 if there is none, or -1. */
int store_read_mark(struct store_reader *reader, int64_t number, struct mark_list *marks,
                    struct error *err);

/* store_reader_source() with the marks, for making this model's rows. It borrows the name. */
struct sample_source store_marked_source(struct store_reader *reader, const char *model);

/* How many there are, and about how many bytes they take. */
int store_count_marks(struct store_reader *reader, int64_t *count, int64_t *bytes,
                      struct error *err);

/* Replaces the mark of its number or, if that is 0, gives it one that has never been used. */
int store_save_mark(struct store *store, struct mark *mark, struct error *err);
int store_remove_mark(struct store *store, int64_t number, struct error *err);

#endif
