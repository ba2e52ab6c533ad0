#include "protocol/json_writer.h"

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

void json_writer_add_bytes(struct json_writer *writer, const char *bytes, size_t size)
{
    const size_t needed =
        writer->size + size > FIRST_CAPACITY ? writer->size + size : FIRST_CAPACITY;
    char *text = needed <= writer->capacity || writer->failed
                     ? writer->text
                     : array_grow(writer->text, &writer->capacity, needed, 1);
    writer->failed |= !text;
    if (writer->failed)
        return;
    memcpy(text + writer->size, bytes, size);
    writer->text = text;
    writer->size += size;
}

void json_writer_add(struct json_writer *writer, const char *json)
{
    json_writer_add_bytes(writer, json, strlen(json));
}

static bool needs_escape(char c)
{
    return c == '"' || c == '\\' || (unsigned char)c < ' ';
}

void json_writer_text(struct json_writer *writer, const char *before, const char *text)
{
    json_writer_add(writer, before);
    json_writer_add(writer, "\"");
    while (*text) {
        size_t plain = 0;
        while (!needs_escape(text[plain]))
            plain++;
        json_writer_add_bytes(writer, text, plain);
        text += plain;
        char escape[8];
        if (*text)
            json_writer_add_bytes(writer, escape,
                                  (size_t)snprintf(escape, sizeof escape, "\\u%04x", *text++));
    }
    json_writer_add(writer, "\"");
}

/* Adds digits / 10^decimals, with at least one decimal if any is asked for. */
static void add_decimal(struct json_writer *writer, bool is_negative, uint64_t digits, int decimals)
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
    json_writer_add_bytes(writer, start, (size_t)(text + sizeof text - start));
}

void json_writer_integer(struct json_writer *writer, const char *before, int64_t integer)
{
    json_writer_add(writer, before);
    add_decimal(writer, integer < 0, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 0);
}

/* A double is a whole number over a power of two. In the usual range, multiplying that by a power
 * of ten fits in 128 bits, and gives its first 17 or 18 digits exactly. */
void json_writer_number(struct json_writer *writer, const char *before, double number)
{
    json_writer_add(writer, before);
    const double size = fabs(number);
    if (size != 0 && (size < 1e-4 || size >= 1e15)) {
        char text[NUMBER_SIZE];
        snprintf(text, sizeof text, "%.*e", DBL_DECIMAL_DIG - 1, number);
        json_writer_add(writer, text);
        return;
    }
    int exponent;
    uint128 scaled = (uint64_t)ldexp(frexp(size, &exponent), DBL_MANT_DIG);
    const int decimals = DBL_DECIMAL_DIG - 1 - (int)floor((exponent - 1) * M_LN2 / M_LN10);
    for (int i = 0; i < decimals; i++)
        scaled *= 10;
    const int shift = DBL_MANT_DIG - exponent;
    add_decimal(writer, number < 0, (uint64_t)((scaled + ((uint128)1 << (shift - 1))) >> shift),
                decimals);
}

void json_writer_value(struct json_writer *writer, const char *before, json_t *value)
{
    if (json_is_integer(value)) {
        json_writer_integer(writer, before, json_integer_value(value));
        return;
    }
    size_t size;
    char *line = message_format(value, &size);
    writer->failed |= !line;
    json_writer_add(writer, before);
    if (line)
        json_writer_add_bytes(writer, line, size - 1);
    free(line);
}
