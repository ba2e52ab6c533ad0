#include "ops/write_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "protocol/limits.h"

/* No scan passes the last "]", since that is part of no number, word or space. */
struct scanner {
    const char *at, *last;
    char word[LIMIT_WORD_BYTES + 1];
};

static void skip_spaces(struct scanner *scanner)
{
    while (*scanner->at == ' ')
        scanner->at++;
}

static bool take(struct scanner *scanner, char wanted)
{
    skip_spaces(scanner);
    const bool is_there = scanner->at < scanner->last && *scanner->at == wanted;
    scanner->at += is_there;
    return is_there;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* What JSON allows and strtod() reads alike. A long integer may be too large for Jansson. */
static const char *scan_long_number(const char *text, double *number)
{
    const char *end = text + (*text == '-');
    while (is_digit(*end))
        end++;
    const bool has_fraction = *end == '.';
    if (has_fraction ? !is_digit(end[1]) : *end != 'e' && *end != 'E')
        return NULL;
    char *parsed;
    *number = strtod(text, &parsed);
    return isfinite(*number) ? parsed : NULL;
}

static bool scan_number(struct scanner *scanner, double *number)
{
    const char *digits = scanner->at + (*scanner->at == '-');
    if (!is_digit(digits[0]) || (digits[0] == '0' && is_digit(digits[1])))
        return false;
    const char *end = number_scan_short(scanner->at, number);
    if (end == digits + 1 && *number == 0)
        *number = 0; /* The integer -0 has no sign. */
    if (!end || *end == 'e' || *end == 'E')
        end = scan_long_number(scanner->at, number);
    if (end)
        scanner->at = end;
    return end != NULL;
}

/* After its opening quote. */
static bool scan_word(struct scanner *scanner)
{
    size_t length = 0;
    for (; *scanner->at != '"'; scanner->at++) {
        if (scanner->at == scanner->last || length == LIMIT_WORD_BYTES || *scanner->at == '\\' ||
            (unsigned char)*scanner->at < ' ')
            return false;
        scanner->word[length++] = *scanner->at;
    }
    scanner->at++;
    scanner->word[length] = '\0';
    return text_is_utf8(scanner->word, length);
}

/* Sets all of the sample but its time. */
static bool scan_value(struct scanner *scanner, struct sample *sample)
{
    *sample = (struct sample){.time = sample->time};
    if (take(scanner, '"')) {
        sample->kind = SAMPLE_WORD;
        sample->word = scanner->word;
        return scan_word(scanner);
    }
    if (*scanner->at != 'n' || strncmp(scanner->at, "null", 4) != 0)
        return scan_number(scanner, &sample->number);
    sample->kind = SAMPLE_GAP;
    scanner->at += 4;
    return true;
}

static bool scan_time(struct scanner *scanner, int64_t *time)
{
    struct error err;
    struct sample value = {0};
    if (!scan_value(scanner, &value) || value.kind == SAMPLE_GAP)
        return false;
    if (value.kind == SAMPLE_WORD)
        return time_parse(value.word, time, &err) == 0;
    return time_from_seconds(value.number, time, &err) == 0;
}

/* `named` has each column's place in the batch, once it has had a sample. */
static bool scan_row(struct scanner *scanner, struct sample_batch *batch, const json_t *channels,
                     struct batch_channel **named)
{
    struct error err;
    struct sample sample = {0};
    const size_t columns = json_array_size(channels);
    if (!take(scanner, '[') || !scan_time(scanner, &sample.time))
        return false;
    for (size_t column = 0; take(scanner, ','); column++) {
        if (column == columns || !scan_value(scanner, &sample))
            return false;
        if (sample.word && !*sample.word)
            continue;
        if (!named[column])
            named[column] = sample_batch_channel(
                batch, json_string_value(json_array_get(channels, column)), &err);
        if (!named[column] || sample_batch_add_to(batch, named[column], &sample, &err))
            return false;
    }
    return take(scanner, ']');
}

bool write_rows_read(struct sample_batch *batch, const json_t *channels, const char *text,
                     size_t size)
{
    for (size_t i = 0; i < json_array_size(channels); i++) {
        if (!json_is_string(json_array_get(channels, i)))
            return false;
    }
    struct scanner scanner = {.at = text + 1, .last = text + size - 1};
    struct batch_channel **named =
        calloc(json_array_size(channels) + 1, sizeof(struct batch_channel *));
    bool is_plain = named && scan_row(&scanner, batch, channels, named);
    while (is_plain && take(&scanner, ','))
        is_plain = scan_row(&scanner, batch, channels, named);
    free(named);
    skip_spaces(&scanner);
    return is_plain && scanner.at == scanner.last;
}
