/* Finds a table's delimiter, and how many fields its rows have. */
#ifndef TABLES_PROBE_H
#define TABLES_PROBE_H

#include "tables/records.h"

#define PROBE_RECORDS 500

/* The first records of a table, split by the delimiter that makes the most sense of them. */
struct probe {
    char delimiter;
    struct record *records[PROBE_RECORDS];
    size_t count;
    bool is_timed;      /* Its rows are the records that have both a time and a value. */
    size_t usual_count; /* Of the fields in a record that holds values. 0 if none does. */
};

/* Release the probe with probe_free(), also after a failure. */
int probe_read(struct probe *probe, const struct line_source *source, struct error *err);
void probe_free(struct probe *probe);

bool probe_could_be_row(const struct probe *probe, const struct record *record);

#endif
