#include "sources/sparkplug_value.h"

#include <string.h>
#include <strings.h>

/* The signed integers of 1, 2, 4 and 8 bytes are followed by the unsigned ones, and the arrays are
 * in the same order as their items. */
enum {
    INT8 = 1,
    INT64 = 4,
    FLOAT = 9,
    DOUBLE = 10,
    TEMPLATE = 19,
    INT8_ARRAY = 22,
    BOOLEAN_ARRAY = 32,
};

#define COUNT_BYTES 4 /* In front of a boolean array's bits. */

/* As in OPC DA, whose lower six bits only give detail. 0 is bad, and 500 stale. */
#define FIRST_GOOD_QUALITY 192
#define LAST_GOOD_QUALITY 255

static size_t size_of(uint32_t type)
{
    if (type == FLOAT || type == DOUBLE)
        return type == FLOAT ? sizeof(float) : sizeof(double);
    return (size_t)1 << (type - INT8) % 4;
}

/* A negative number is in two's complement. Some senders extend its sign to the field's width and
 * others do not, so only the type's own bits count. */
static double read_integer(uint64_t bits, uint32_t type)
{
    if (type < INT8 || type > INT64)
        return (double)bits;
    switch (size_of(type)) {
    case sizeof(int8_t):
        return (int8_t)bits;
    case sizeof(int16_t):
        return (int16_t)bits;
    case sizeof(int32_t):
        return (int32_t)bits;
    default:
        return (double)(int64_t)bits;
    }
}

bool sparkplug_number(const Sparkplug__Metric *metric, uint32_t type, double *number)
{
    switch (metric->value_case) {
    case SPARKPLUG__METRIC__VALUE_INT_VALUE: {
        const uint32_t bits = metric->int_value;
        /* An Int64 does not belong in this field, but keeps its sign if it comes there. */
        *number = type == INT64 ? (int32_t)bits : read_integer(bits, type);
        return type != 0 || (bits >> 7 != 1 && bits >> 15 != 1 && bits >> 31 != 1);
    }
    case SPARKPLUG__METRIC__VALUE_LONG_VALUE:
        *number = read_integer(metric->long_value, type);
        return type != 0 || metric->long_value <= INT64_MAX;
    case SPARKPLUG__METRIC__VALUE_FLOAT_VALUE:
        *number = metric->float_value;
        return true;
    case SPARKPLUG__METRIC__VALUE_DOUBLE_VALUE:
        *number = metric->double_value;
        return true;
    default:
        *number = metric->boolean_value != 0;
        return true;
    }
}

bool sparkplug_has_parts(uint32_t type)
{
    return type == TEMPLATE || type >= INT8_ARRAY;
}

static uint64_t read_little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t bits = 0;
    while (size-- > 0)
        bits = bits << 8 | bytes[size];
    return bits;
}

bool sparkplug_array_length(const Sparkplug__Metric *metric, uint32_t type, size_t *length)
{
    const ProtobufCBinaryData *bytes = &metric->bytes_value;
    if (type == BOOLEAN_ARRAY && bytes->len >= COUNT_BYTES) {
        *length = read_little_endian(bytes->data, COUNT_BYTES);
        return *length <= 8 * (bytes->len - COUNT_BYTES);
    }
    if (type < INT8_ARRAY || type >= BOOLEAN_ARRAY)
        return false;
    const size_t size = size_of(type - INT8_ARRAY + INT8);
    *length = bytes->len / size;
    return bytes->len % size == 0;
}

double sparkplug_array_item(const Sparkplug__Metric *metric, uint32_t type, size_t index)
{
    const uint8_t *bytes = metric->bytes_value.data;
    if (type == BOOLEAN_ARRAY)
        return bytes[COUNT_BYTES + index / 8] >> (7 - index % 8) & 1;
    type = type - INT8_ARRAY + INT8;
    const uint64_t bits = read_little_endian(bytes + index * size_of(type), size_of(type));
    if (type == FLOAT) {
        float number;
        memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof number);
        return number;
    }
    if (type == DOUBLE) {
        double number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    return read_integer(bits, type);
}

bool sparkplug_is_bad(const Sparkplug__Metric *metric)
{
    if (!metric->has_properties)
        return false;
    Sparkplug__PropertySet *set =
        sparkplug__property_set__unpack(NULL, metric->properties.len, metric->properties.data);
    if (!set)
        return true;
    bool is_bad = false;
    for (size_t i = 0; i < set->n_keys && i < set->n_values; i++) {
        const Sparkplug__PropertyValue *value = set->values[i];
        if (strcasecmp(set->keys[i], "Quality") == 0 && value->has_int_value)
            is_bad = value->int_value < FIRST_GOOD_QUALITY || value->int_value > LAST_GOOD_QUALITY;
    }
    sparkplug__property_set__free_unpacked(set, NULL);
    return is_bad;
}
