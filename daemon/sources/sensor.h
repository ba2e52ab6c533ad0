/* One of the board's own sensors, read through a file. Reading may block for good. */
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

/* Fills in all of the sample but its time; a word points into `text`. Returns 1, or 0 if there is
 * nothing to say yet, or -1. It never tries twice: dead zones fail for good. */
int sensor_read(struct sensor *sensor, struct sample *sample, char text[SENSOR_TEXT_SIZE],
                struct error *err);

/* The start of a file, up to its first newline. */
int sensor_read_line(const char *path, char text[SENSOR_TEXT_SIZE], struct error *err);

#endif
