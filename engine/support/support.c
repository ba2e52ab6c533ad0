#include "support/support.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int fail_with(struct tanhd_error *err, enum tanhd_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    return -1;
}

int fail_no_memory(struct tanhd_error *err)
{
    return fail_with(err, TANHD_NO_MEMORY, "out of memory");
}

void add_detail(char *details, const char *format, ...)
{
    size_t used = strlen(details);
    if (used > 0) {
        snprintf(details + used, TANHD_MESSAGE_SIZE - used, "; ");
        used = strlen(details);
    }
    va_list args;
    va_start(args, format);
    vsnprintf(details + used, TANHD_MESSAGE_SIZE - used, format, args);
    va_end(args);
}

void *calloc_or_fail(size_t count, size_t size, struct tanhd_error *err)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail_no_memory(err);
    return memory;
}

float *new_floats(size_t count)
{
    if (count > PTRDIFF_MAX / sizeof(float))
        return NULL;
    const size_t bytes = round_up(larger(count, 1) * sizeof(float), CACHE_LINE);
    float *floats = aligned_alloc(CACHE_LINE, bytes);
    if (floats)
        memset(floats, 0, bytes);
    return floats;
}
