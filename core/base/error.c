#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int error_set(struct error *err, enum error_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    return -1;
}

void *calloc_or_error(size_t count, size_t size, struct error *err)
{
    void *memory = calloc(count, size);
    if (!memory)
        error_no_memory(err);
    return memory;
}

int error_stopping(struct error *err)
{
    return error_set(err, ERROR_BUSY, "tanhd is stopping");
}

int error_from_engine(struct error *err, enum error_code code, const struct tanhd_error *cause)
{
    return error_set(err, code, "%s", cause->message);
}

int error_prefix(struct error *err, const char *format, ...)
{
    const struct error cause = *err;
    char context[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    return error_set(err, cause.code, "%s: %s", context, cause.message);
}

const char *error_code_name(enum error_code code)
{
    static const char *const names[] = {
        [ERROR_NONE] = "none",
        [ERROR_BAD_REQUEST] = "bad_request",
        [ERROR_CONFIG] = "bad_config",
        [ERROR_TOO_LARGE] = "too_large",
        [ERROR_BUSY] = "busy",
        [ERROR_UNKNOWN_MODEL] = "unknown_model",
        [ERROR_NOT_TRAINED] = "not_trained",
        [ERROR_MISSING_INPUT] = "missing_input",
        [ERROR_IDLE] = "idle",
        [ERROR_STORAGE] = "storage",
        [ERROR_FORBIDDEN] = "forbidden",
        [ERROR_TRAINING] = "training",
        [ERROR_SYSTEM] = "system",
    };
    return names[code];
}
