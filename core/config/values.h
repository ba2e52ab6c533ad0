/* The kinds of value that keys take. */
#ifndef CONFIG_VALUES_H
#define CONFIG_VALUES_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "config/pool.h"
#include "features/feature_spec.h"

struct key;

struct value {
    const struct key *key;
    char *text; /* Trimmed. A parser may change it, and keep it: it lives in the pool. */
    const char *folder;
    struct pool *pool;
};

/* Fills `field`, or fails with what was expected. */
typedef int (*value_parser)(const struct value *value, void *field, struct error *err);

/* The models that a key goes with. */
enum key_scope {
    KEY_FOR_ALL,
    KEY_WITH_EQUATIONS,
    KEY_WITHOUT_EQUATIONS
};

/* One row drives a key's parsing, default, range check and message. */
struct key {
    const char *name;
    value_parser parse;
    size_t offset, size;        /* Of its field. */
    const char *fallback;       /* The default, as text. Without one the field starts as zero. */
    double min, max;            /* For counts, numbers, durations and sizes. No `max`, no limit. */
    const char *const *choices; /* For value_choice() and value_flags(). */
    size_t choice_count;
    bool is_list; /* It may go on over several lines. */
    /* A version that was trained with another value is outdated. Keys that shape the features need
     * no mark, since a version carries its own feature spec. */
    bool outdates;
    enum key_scope scope;
};

/* "1h-24h", or a single horizon, which leaves `nearest` 0. */
struct horizon_range {
    int64_t nearest, farthest;
};

/* It changes the text. */
int horizon_parse(char *text, struct horizon_range *range, struct error *err);

/* Each comment gives the field's type. */
int value_text(const struct value *value, void *field, struct error *err);     /* const char * */
int value_box_name(const struct value *value, void *field, struct error *err); /* const char * */
int value_formula(const struct value *value, void *field, struct error *err);  /* const char * */
int value_path(const struct value *value, void *field, struct error *err);     /* const char * */
int value_zone(const struct value *value, void *field, struct error *err);     /* const char * */
int value_broker(const struct value *value, void *field, struct error *err);   /* address */
int value_listen(const struct value *value, void *field, struct error *err);   /* address */
int value_count(const struct value *value, void *field, struct error *err);    /* uint32_t */
int value_batch(const struct value *value, void *field, struct error *err);    /* uint32_t */
int value_seed(const struct value *value, void *field, struct error *err);     /* uint64_t */
int value_number(const struct value *value, void *field, struct error *err);   /* double */
int value_share(const struct value *value, void *field, struct error *err);    /* double */
int value_duration(const struct value *value, void *field, struct error *err); /* int64_t */
int value_duration_or_never(const struct value *value, void *field,
                            struct error *err);                                  /* INT64_MAX */
int value_horizon(const struct value *value, void *field, struct error *err);    /* horizon_range */
int value_time_range(const struct value *value, void *field, struct error *err); /* time_range */
int value_time_unit(const struct value *value, void *field, struct error *err);  /* int64_t */
int value_size(const struct value *value, void *field, struct error *err);       /* int64_t */
int value_window(const struct value *value, void *field, struct error *err);     /* window_size */
int value_choice(const struct value *value, void *field, struct error *err);     /* an enum */
int value_modbus_url(const struct value *value, void *field, struct error *err); /* modbus_url */

/* Lists. */
int value_flags(const struct value *value, void *field, struct error *err);    /* unsigned */
int value_words(const struct value *value, void *field, struct error *err);    /* word_list */
int value_channels(const struct value *value, void *field, struct error *err); /* word_list */
int value_numbers(const struct value *value, void *field, struct error *err);  /* number_list */
int value_lags(const struct value *value, void *field, struct error *err);     /* lag_list */

/* Makes the names that one such as "a{0-767}" stands for: just itself, if it has no count. */
int value_expand_name(const char *name, struct word_list *names, struct pool *pool,
                      struct error *err);

#endif
