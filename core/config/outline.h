/* INI text as sections of keys and values, with no meaning given to them yet. */
#ifndef CONFIG_OUTLINE_H
#define CONFIG_OUTLINE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "config/pool.h"

#define OUTLINE_MAX_LINE 65536

struct outline_entry {
    const char *key;
    char *value; /* Without comments. Continued lines are joined with commas. */
    size_t length, capacity;
    bool continued;     /* The value has text on more than one line. */
    const char *origin; /* Its file, as messages name it. */
    int line;           /* 0 for an entry that came from the command line. */
};

struct outline_section {
    const char *title; /* "model nox" */
    const char *kind;  /* "model" */
    const char *name;  /* "nox", or "" */
    const char *origin;
    int line;
    struct outline_entry *entries;
    size_t count, capacity;
};

struct outline {
    struct outline_section *sections;
    size_t count, capacity;
};

/* Adds a file's sections to an outline that starts from {0}. It borrows `origin`, and all that it
 * makes lives in `pool`. A failure's message starts with `origin` and the line. */
int outline_read(struct outline *outline, const char *text, const char *origin, struct pool *pool,
                 struct error *err);

/* Replaces or adds each entry that `later` has. */
int outline_amend(struct outline_section *section, const struct outline_section *later,
                  struct pool *pool, struct error *err);

/* Replaces or adds an entry, from "KEY=VALUE". */
int outline_override(struct outline_section *section, const char *assignment, struct pool *pool,
                     struct error *err);

const struct outline_entry *outline_find(const struct outline_section *section, const char *key);

/* If a quoted text starts at `text`, returns its closing quote; otherwise NULL. */
const char *outline_closing_quote(const char *text);

/* Removes outer white space, in place. */
char *outline_trim(char *text);

/* Removes quotes that enclose the whole of a trimmed text, in place. */
char *outline_unquote(char *text);

#endif
