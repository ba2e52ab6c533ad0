#include "protocol/draft.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "protocol/message.h"

#define FIRST_CAPACITY 512
#define NUMBER_SIZE 32

__extension__ typedef unsigned __int128 uint128;

void draft_add_bytes(struct draft *draft, const char *bytes, size_t size)
{
    const size_t needed = draft->size + size > FIRST_CAPACITY ? draft->size + size : FIRST_CAPACITY;
    char *text = needed <= draft->capacity || draft->failed
                     ? draft->text
                     : array_grow(draft->text, &draft->capacity, needed, 1);
    draft->failed |= !text;
    if (draft->failed)
        return;
    memcpy(text + draft->size, bytes, size);
    draft->text = text;
    draft->size += size;
}

void draft_add(struct draft *draft, const char *json)
{
    draft_add_bytes(draft, json, strlen(json));
}

static bool needs_escape(char c)
{
    return c == '"' || c == '\\' || (unsigned char)c < ' ';
}

void draft_text(struct draft *draft, const char *before, const char *text)
{
    draft_add(draft, before);
    draft_add(draft, "\"");
    while (*text) {
        size_t plain = 0;
        while (!needs_escape(text[plain]))
            plain++;
        draft_add_bytes(draft, text, plain);
        text += plain;
        char escape[8];
        if (*text)
            draft_add_bytes(draft, escape,
                            (size_t)snprintf(escape, sizeof escape, "\\u%04x", *text++));
    }
    draft_add(draft, "\"");
}

/* Adds digits / 10^decimals, with at least one decimal if any is asked for. */
static void add_decimal(struct draft *draft, bool is_negative, uint64_t digits, int decimals)
{
    char text[NUMBER_SIZE], *start = text + sizeof text;
    for (; decimals > 1 && digits % 10 == 0; decimals--)
        digits /= 10;
    for (int place = 0; digits > 0 || place <= decimals; place++, digits /= 10) {
        if (place == decimals && decimals > 0)
            *--start = '.';
        *--start = (char)('0' + digits % 10);
    }
    if (is_negative)
        *--start = '-';
    draft_add_bytes(draft, start, (size_t)(text + sizeof text - start));
}

void draft_integer(struct draft *draft, const char *before, int64_t integer)
{
    draft_add(draft, before);
    add_decimal(draft, integer < 0, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 0);
}

/* A double is a whole number over a power of two. In the usual range, multiplying that by a power
 * of ten fits in 128 bits, and gives its first 17 or 18 digits exactly. */
void draft_number(struct draft *draft, const char *before, double number)
{
    draft_add(draft, before);
    const double size = fabs(number);
    if (size != 0 && (size < 1e-4 || size >= 1e15)) {
        char text[NUMBER_SIZE];
        snprintf(text, sizeof text, "%.*e", DBL_DECIMAL_DIG - 1, number);
        draft_add(draft, text);
        return;
    }
    int exponent;
    uint128 scaled = (uint64_t)ldexp(frexp(size, &exponent), DBL_MANT_DIG);
    const int decimals = DBL_DECIMAL_DIG - 1 - (int)floor((exponent - 1) * M_LN2 / M_LN10);
    for (int i = 0; i < decimals; i++)
        scaled *= 10;
    const int shift = DBL_MANT_DIG - exponent;
    add_decimal(draft, number < 0, (uint64_t)((scaled + ((uint128)1 << (shift - 1))) >> shift),
                decimals);
}

void draft_value(struct draft *draft, const char *before, json_t *value)
{
    if (json_is_integer(value)) {
        draft_integer(draft, before, json_integer_value(value));
        return;
    }
    size_t size;
    char *line = message_format(value, &size);
    draft->failed |= !line;
    draft_add(draft, before);
    if (line)
        draft_add_bytes(draft, line, size - 1);
    free(line);
}
