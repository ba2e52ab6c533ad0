/* Names of channels, and the checks of UTF-8 text that they rest on.
 *
 * Names match without regard to ASCII case or outer spaces, and a run of spaces equals one. Names
 * of models and categories follow the same rule. */
#ifndef BASE_NAMES_H
#define BASE_NAMES_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define NAME_MAX_BYTES 512
#define NAME_SIZE (NAME_MAX_BYTES + 1)

bool text_is_utf8(const char *text, size_t length);

/* The length of the longest start of the text, up to `most` bytes, that is whole UTF-8. */
size_t text_cut(const char *text, size_t length, size_t most);

/* Replaces every control character of UTF-8 `text` with '?', in place, so that text from users can
 * neither send commands to a terminal nor forge a log line. Returns `text`. */
char *make_printable(char *text);

/* Adds to the string in `text`, which has room for `size` bytes, as much as fits. */
void text_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A name is UTF-8, not blank and free of control characters (ERROR_BAD_REQUEST), and has at most
 * NAME_MAX_BYTES (ERROR_TOO_LARGE). */
int name_check(const char *name, struct error *err);

/* Writes the one spelling that all matching names share, and returns its length. The name must
 * have passed name_check(); a longer one is cut. */
size_t name_key(const char *name, char key[NAME_SIZE]);

/* Orders names as strcmp() orders their keys. */
int name_compare(const char *a, const char *b);
bool name_equal(const char *a, const char *b);

/* In a pattern, * stands for any run of characters and ? for any one. */
bool name_is_pattern(const char *text);
bool name_matches(const char *pattern, const char *name);

/* Finds what a misspelt name was meant to be. Start from {.wanted = name} and offer every real
 * name. `best` stays NULL unless one is close enough to suggest. Names are borrowed. */
struct nearest_name {
    const char *wanted;
    const char *best;
    size_t distance;
};

void nearest_name_offer(struct nearest_name *nearest, const char *candidate);

/* Adds `; did you mean "best"?` to the message, if there is a best. Returns -1. */
int nearest_name_suggest(const struct nearest_name *nearest, struct error *err);

#endif
