#include "protocol/json_writer.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "protocol/message.h"

#define FIRST_CAPACITY 400 /* Enough for a prediction. */
#define NUMBER_SIZE 32
#define ESCAPE_SIZE 6 /* As in \u001f. */

__extension__ typedef unsigned __int128 uint128;

/* Returns the end of the text, with room for so many more bytes; or NULL. */
static char *make_room(struct json_writer *writer, size_t size)
{
    if (!writer->failed && size > writer->capacity - writer->size) {
        char *text =
            array_grow(writer->text, &writer->capacity, writer->size + size + FIRST_CAPACITY, 1);
        writer->failed = !text;
        writer->text = text ? text : writer->text;
    }
    return writer->failed ? NULL : writer->text + writer->size;
}

static void add_byte(struct json_writer *writer, char byte)
{
    if (make_room(writer, 1))
        writer->text[writer->size++] = byte;
}

static void add_bytes(struct json_writer *writer, const char *bytes, size_t size)
{
    char *end = make_room(writer, size);
    if (!end)
        return;
    memcpy(end, bytes, size);
    writer->size += size;
}

void json_writer_close(struct json_writer *writer, const char *brackets)
{
    while (*brackets)
        add_byte(writer, *brackets++);
}

static void add_string(struct json_writer *writer, const char *text)
{
    char *end = make_room(writer, ESCAPE_SIZE * strlen(text) + 2);
    if (!end)
        return;
    *end++ = '"';
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
            end += snprintf(end, ESCAPE_SIZE + 1, "\\u%04x", *text);
        else
            *end++ = *text;
    }
    *end++ = '"';
    writer->size = (size_t)(end - writer->text);
}

static void add_key(struct json_writer *writer, const char *key)
{
    if (writer->size > 0 && writer->text[writer->size - 1] != '{' &&
        writer->text[writer->size - 1] != '[' && writer->text[writer->size - 1] != '\n')
        add_byte(writer, ',');
    if (!key)
        return;
    add_string(writer, key);
    add_byte(writer, ':');
}

void json_writer_open(struct json_writer *writer, const char *key, char bracket)
{
    add_key(writer, key);
    add_byte(writer, bracket);
}

void json_writer_text(struct json_writer *writer, const char *key, const char *text)
{
    add_key(writer, key);
    add_string(writer, text);
}

void json_writer_flag(struct json_writer *writer, const char *key, bool flag)
{
    add_key(writer, key);
    json_writer_close(writer, flag ? "true" : "false");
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
    add_bytes(writer, start, (size_t)(text + sizeof text - start));
}

void json_writer_integer(struct json_writer *writer, const char *key, int64_t integer)
{
    add_key(writer, key);
    add_decimal(writer, integer < 0, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 0);
}

/* A double is a whole number over a power of two. In the usual range, multiplying that by a power
 * of ten fits in 128 bits, and gives its first 17 or 18 digits exactly. */
void json_writer_number(struct json_writer *writer, const char *key, double number)
{
    add_key(writer, key);
    const double size = fabs(number);
    if (size != 0 && (size < 1e-4 || size >= 1e15)) {
        char text[NUMBER_SIZE];
        snprintf(text, sizeof text, "%.*e", DBL_DECIMAL_DIG - 1, number);
        add_bytes(writer, text, strlen(text));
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

/* Adds the value's text, less so many bytes at each end. */
static void add_value(struct json_writer *writer, json_t *value, size_t trim)
{
    size_t size;
    char *line = value ? message_format(value, &size) : NULL;
    writer->failed |= !line;
    if (line)
        add_bytes(writer, line + trim, size - 1 - 2 * trim);
    free(line);
}

void json_writer_value(struct json_writer *writer, const char *key, json_t *value)
{
    if (json_is_integer(value)) {
        json_writer_integer(writer, key, json_integer_value(value));
    } else {
        add_key(writer, key);
        add_value(writer, value, 0);
    }
    json_decref(value);
}

void json_writer_splice(struct json_writer *writer, const char *key, struct json_writer *part)
{
    writer->failed |= part->failed;
    add_key(writer, key);
    add_bytes(writer, part->text, part->size);
    free(part->text);
    *part = (struct json_writer){0};
}

void json_writer_fields(struct json_writer *writer, json_t *object)
{
    if (!object || json_object_size(object) > 0) {
        add_key(writer, NULL);
        add_value(writer, object, 1);
    }
    json_decref(object);
}
