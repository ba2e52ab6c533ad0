/* What every source of samples has: a state, counts, and its last complaint. */
#ifndef SOURCES_SOURCE_H
#define SOURCES_SOURCE_H

#include <stdint.h>

#include <jansson.h>

#include "base/names.h"
#include "sources/intake.h"
#include "sources/sink.h"

#define SOURCE_TEXT_SIZE 768

/* How often something has happened, and the last case. */
struct reject_count {
    uint64_t count;
    int64_t time;
    char message[SOURCE_TEXT_SIZE];
};

struct channel_rejects {
    struct reject_count rejects;
    char name[];
};

struct source {
    struct sink sink;
    struct intake *intake;
    char name[NAME_SIZE + 8];
    const char *state; /* A static word, such as "connected". */
    char detail[SOURCE_TEXT_SIZE];

    uint64_t samples;
    int64_t last_sample; /* When it came. */
    struct reject_count rejected, ignored;
    int64_t quiet_until; /* No reject is logged before this monotonic time. */
};

void source_init(struct source *source, struct intake *intake, const char *kind, const char *name);

/* Makes its sink ready for what arrived at this time. */
struct sink *source_sink(struct source *source, int64_t arrival);

/* Logs a change to or from "failed". */
void source_set_state(struct source *source, const char *state, const char *detail);

/* Adds it to `sources`, as `status` gives that. */
void source_report(const struct source *source, json_t *sources);

/* A new reference to {"time", "message"}, or to null. */
json_t *reject_count_last(const struct reject_count *rejects);

#endif
