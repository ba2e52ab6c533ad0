/* The computer's own sensors, as Linux shows them in files: finding them, and reading one. Reading
 * may block for good, so it is for a worker thread. A struct sensor may be copied. */
#ifndef SOURCES_SENSOR_H
#define SOURCES_SENSOR_H

#include <limits.h>

#include "base/error.h"
#include "base/names.h"
#include "base/sample.h"

#define SENSOR_TEXT_SIZE 256

enum sensor_kind {
    SENSOR_NUMBER,  /* The file's number, over `divisor`. */
    SENSOR_PRODUCT, /* The same, times the number in `other`. */
    SENSOR_CPU,     /* The busy share of the time between readings of /proc/stat, in percent. */
    SENSOR_FILE,    /* A user's file or pattern: its first word, with IIO's offset and scale. */
};

struct sensor {
    char channel[NAME_SIZE];
    enum sensor_kind kind;
    char path[PATH_MAX], other[PATH_MAX];
    double divisor;
    double busy, total; /* At the last reading. */
};

enum sensor_result {
    SENSOR_FAILED,
    SENSOR_NOT_READY, /* The CPU's load needs two readings. */
    SENSOR_OK,
};

/* Fills in all of the sample but its time; a word points into `text`. It never tries twice: dead
 * thermal zones fail for good. */
enum sensor_result sensor_read(struct sensor *sensor, struct sample *sample,
                               char text[SENSOR_TEXT_SIZE], struct error *err);

/* In the order of the choices of `read`. */
enum sensor_group {
    SENSOR_GROUP_THERMAL = 1 << 0,
    SENSOR_GROUP_POWER = 1 << 1,
    SENSOR_GROUP_LOAD = 1 << 2,
    SENSOR_GROUP_FAN = 1 << 3,
};

/* Visits the sensors of those groups, under the sys and proc folders in `root`, and names their
 * channels alike on every JetPack. Each is borrowed for the call. It reads their names but never
 * their values, which might block. Fails, after visiting the rest, if a name cannot be read. */
int sensor_find_all(const char *root, unsigned groups,
                    void (*visit)(void *context, const struct sensor *sensor), void *context,
                    struct error *err);

#endif
