/* Small things that every part of the library needs. */
#ifndef SUPPORT_SUPPORT_H
#define SUPPORT_SUPPORT_H

#include <stddef.h>

#include <tanhd/error.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

enum {
    CACHE_LINE = 64
}; /* Bytes. */

/* These fill in *err and return -1. */
int fail_with(struct tanhd_error *err, enum tanhd_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int fail_no_memory(struct tanhd_error *err);

/* Adds a clause to a run's details, which hold TANHD_MESSAGE_SIZE bytes. */
void add_detail(char *details, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* As calloc(), and fills in *err if it returns NULL. */
void *calloc_or_fail(size_t count, size_t size, struct tanhd_error *err);

/* Zeroed floats that start on a cache line, to be released with free(); or NULL. */
float *new_floats(size_t count);

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t divide_up(size_t n, size_t unit)
{
    return (n + unit - 1) / unit;
}

static inline size_t round_up(size_t n, size_t unit)
{
    return divide_up(n, unit) * unit;
}

#endif
