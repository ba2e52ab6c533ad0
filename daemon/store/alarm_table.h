/* Monitors' alarms, and how far each monitor has come, as the store keeps them. */
#ifndef STORE_ALARM_TABLE_H
#define STORE_ALARM_TABLE_H

#include "evaluate/alarm_tracker.h"
#include "features/retention.h"
#include "store/reader.h"

struct store;

#define ALARM_NOTE_BYTES 1000

/* Holds no pointers. */
struct stored_alarm {
    int64_t number; /* From 1, and never used again. */
    char model[NAME_SIZE];
    struct alarm alarm; /* Its `to` is ALARM_OPEN while it is open. */
    bool is_acknowledged;
    char note[ALARM_NOTE_BYTES + 1]; /* Empty for none. */
};

/* Start from {0}, and release `items` with free(). */
struct alarm_list {
    struct stored_alarm *items;
    size_t count, capacity;
};

int alarm_list_add(struct alarm_list *list, const struct stored_alarm *alarm, struct error *err);

struct alarm_query {
    const char *model; /* NULL for all. */
    int64_t from,
        to;      /* Alarms that overlap these times. From ALARM_OPEN, those are the open ones. */
    size_t most; /* Of more, the latest are given. 0 for no limit. */
};

/* Adds those that it finds, in the order of their starts. */
int store_read_alarms(struct store_reader *reader, const struct alarm_query *query,
                      struct alarm_list *alarms, struct error *err);

/* These two return 1, or 0 if there is none, or -1. The second finds the model's first alarm that
 * ends after a time. */
int store_read_alarm(struct store_reader *reader, int64_t number, struct stored_alarm *alarm,
                     struct error *err);
int store_read_next_alarm(struct store_reader *reader, const char *model, int64_t after,
                          struct stored_alarm *alarm, struct error *err);

/* Each of a model's alarms, from its run-up to its end. The caller frees *spans, after a failure
 * too. */
int store_read_alarm_spans(struct store_reader *reader, const char *model, struct span **spans,
                           size_t *count, struct error *err);

/* Replaces the alarm of its number or, if that is 0, gives it one. To make room for a new alarm,
 * the oldest of the monitor that has the most may go, but never an open one. */
int store_save_alarm(struct store *store, struct stored_alarm *alarm, struct error *err);

struct monitor_progress {
    int64_t since;    /* Where `rebaseline` has put the start of its baseline. */
    int64_t scored;   /* Scoring goes on after this time... */
    int64_t reached;  /* ...and had come this far, before late rows sent it back. */
    int64_t quiet_at; /* As struct alarm_tracker has it. */
};

#define MONITOR_PROGRESS_NONE                                                                      \
    ((struct monitor_progress){INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN})

/* Gives MONITOR_PROGRESS_NONE if none is stored. */
int store_read_progress(struct store_reader *reader, const char *model,
                        struct monitor_progress *progress, struct error *err);
int store_save_progress(struct store *store, const char *model,
                        const struct monitor_progress *progress, struct error *err);

/* Starts the progress anew, with this `since`. */
int store_save_baseline(struct store *store, const char *model, int64_t since, struct error *err);

/* SQL for about how many bytes the alarms take. */
#define ALARM_BYTES "total(96 + length(CAST(model || channels || ifnull(note, '') AS BLOB)))"

#endif
