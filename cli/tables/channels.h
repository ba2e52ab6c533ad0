/* A table's channels. A wide table has one source, with a channel for each column of values. A long
 * table has a source for each name, and its channels are NAME, or NAME.COLUMN if there are several
 * columns of values. */
#ifndef TABLES_CHANNELS_H
#define TABLES_CHANNELS_H

#include "tables/column_types.h"
#include "tables/roles.h"

struct source {
    size_t first_channel; /* The others follow, one for each of channels.columns. */
    struct time_pass pass;
    struct source *next;
};

struct channels {
    const struct roles *roles;
    const struct layout *layout;
    const struct table_options *options;
    size_t *columns; /* Those that each source has a channel for. */
    size_t column_count;

    struct column *items; /* Each owns its name. */
    size_t count, capacity;
    struct source *sources;
    struct name_map by_name, taken_names;
};

/* The arguments must outlive the channels. Release them with channels_free(), also after a failure.
 */
int channels_start(struct channels *channels, const struct roles *roles,
                   const struct layout *layout, const struct table_options *options,
                   struct error *err);
void channels_free(struct channels *channels);

/* The row's source, or NULL. A new one is added if `may_add`, which may move channels.items. */
struct source *channels_find_source(struct channels *channels, const struct record *row,
                                    bool may_add, struct error *err);

/* Makes each source's times start over, for another pass. */
void channels_rewind(struct channels *channels);

#endif
