#include "fuzz.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"

static size_t accepted;

void fuzz_count_accepted(void)
{
    accepted++;
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "accepted: %zu\n", accepted);
}

void fuzz_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

void require_refusal(const struct error *err)
{
    REQUIRE(err->code != ERROR_NONE);
    REQUIRE(err->message[0] != '\0');
}

void require_sample(const struct sample *sample)
{
    char text[TIME_TEXT_SIZE];
    int64_t time;
    struct error err;
    REQUIRE_OK(time_parse(time_format(sample->time, text), &time, &err) == 0, err.message);
    REQUIRE(time == sample->time);
    if (sample->kind == SAMPLE_NUMBER)
        REQUIRE(isfinite(sample->number));
    else if (sample->kind == SAMPLE_WORD)
        REQUIRE(*sample->word && text_is_utf8(sample->word, strlen(sample->word)));
    else
        REQUIRE(sample->kind == SAMPLE_GAP);
}

char *fuzz_text(const void *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, data, size);
}

char *fuzz_next_line(char **rest)
{
    char *line = *rest, *end = strchrnul(line, '\n');
    *rest = end + (*end != '\0');
    *end = '\0';
    return line;
}
