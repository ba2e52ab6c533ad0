/* An error names the action, the object and the cause. It is logged once, where it is handled. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stddef.h>
#include <tanhd/error.h>

enum error_code {
    ERROR_NONE,
    ERROR_BAD_REQUEST, /* Any bad input: a request, a table, an argument. */
    ERROR_CONFIG,
    ERROR_TOO_LARGE,
    ERROR_BUSY,
    ERROR_UNKNOWN_MODEL,
    ERROR_NOT_TRAINED,
    ERROR_MISSING_INPUT,
    ERROR_IDLE, /* A model's condition does not hold. */
    ERROR_STORAGE,
    ERROR_FORBIDDEN,
    ERROR_TRAINING,
    ERROR_SYSTEM, /* Out of memory, or a failed system call. */
};

struct error {
    enum error_code code;
    char message[2048];
};

/* These return -1, so that a caller can fail in one statement. */
int error_set(struct error *err, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int error_stopping(struct error *err);
int error_from_engine(struct error *err, enum error_code code, const struct tanhd_error *cause);

/* Inline, so that static analysis sees that it fails. */
static inline int error_no_memory(struct error *err)
{
    error_set(err, ERROR_SYSTEM, "out of memory");
    return -1;
}

/* Puts context and ": " in front of the message, and keeps the code. */
int error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* As calloc(), and fills in *err if it returns NULL. */
void *calloc_or_error(size_t count, size_t size, struct error *err);

/* The code as the socket spells it, such as "unknown_model". */
const char *error_code_name(enum error_code code);

#endif
