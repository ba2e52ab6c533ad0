#include "mutate.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

#define SEPARATORS " \t\r\n,;=()[]{}\""

/* clang-format off */
static const char *const extremes[] = {
    "", "0", "-1", "1", "0.5", "256", "4096", "2147483648", "4294967295", "9007199254740993",
    "9223372036854775807", "-9223372036854775808", "9223372036", "-9214560000", "1e30", "1e308",
    "-1e308", "5e-324", "nan", "inf", "null", "true", "\"\"", "[]", "{}", "*", "0s", "1ns", "1us",
    "36525d", "1678-01-01T00:00:00+23:59", "2261-12-31T23:59:60-23:59", "1970-01-01",
};
/* clang-format on */

struct word {
    size_t start, end;
};

/* A colon is part of a time, but follows a key of JSON. */
static bool is_in_word(const uint8_t *data, size_t at)
{
    return !strchr(SEPARATORS, data[at]) && !(data[at] == ':' && at > 0 && data[at - 1] == '"');
}

static struct word pick_word(const uint8_t *data, size_t size, unsigned *seed)
{
    size_t at = (size_t)rand_r(seed) % size;
    while (at < size && !is_in_word(data, at))
        at++;
    struct word word = {at, at};
    while (word.start > 0 && is_in_word(data, word.start - 1))
        word.start--;
    while (word.end < size && is_in_word(data, word.end))
        word.end++;
    return word;
}

/* The keys of JSON and INI are left to the other mutations. */
static struct word pick_value(const uint8_t *data, size_t size, unsigned *seed)
{
    for (int tries = 8;; tries--) {
        const struct word word = pick_word(data, size, seed);
        const uint8_t *after = data + word.end;
        if (tries == 0 || size - word.end < 2 ||
            (memcmp(after, "\":", 2) != 0 && memcmp(after, " =", 2) != 0))
            return word;
    }
}

size_t mutate_word(uint8_t *data, size_t size, size_t room, unsigned *seed)
{
    if (size == 0)
        return 0;
    const struct word old = pick_value(data, size, seed), other = pick_value(data, size, seed);
    const char *extreme = extremes[(size_t)rand_r(seed) % ARRAY_LENGTH(extremes)];
    char *text = rand_r(seed) % 3 ? fuzz_text(extreme, strlen(extreme))
                                  : fuzz_text(data + other.start, other.end - other.start);
    const size_t length = strlen(text), new_size = size - (old.end - old.start) + length;
    if (new_size <= room) {
        memmove(data + old.start + length, data + old.end, size - old.end);
        mempcpy(data + old.start, text, length);
    }
    free(text);
    return new_size <= room ? new_size : size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return rand_r(&seed) % 2 ? LLVMFuzzerMutate(data, size, room)
                             : mutate_word(data, size, room, &seed);
}
