/* Bytes are put in order here, since libmodbus's own functions for floats get the order wrong in
 * releases that distributions ship. */
#include "modbus/registers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/names.h"

#define DIGITS "0123456789"
#define FLOAT_DIGITS 7
#define EXACT_POWERS 22 /* Of ten, in a double. */

const char *const register_table_names[] = {"coil", "discrete", "input", "holding"};
const char *const register_type_names[] = {"int16",   "uint16", "int32",  "uint32",
                                           "float32", "int64",  "uint64", "float64"};
const char *const register_order_names[] = {"abcd", "cdab", "badc", "dcba"};

/* The limits of 64-bit integers are the last doubles within them. */
static const struct {
    uint32_t width;
    double lowest, highest;
} types[] = {
    [REGISTER_INT16] = {1, INT16_MIN, INT16_MAX},
    [REGISTER_UINT16] = {1, 0, UINT16_MAX},
    [REGISTER_INT32] = {2, INT32_MIN, INT32_MAX},
    [REGISTER_UINT32] = {2, 0, UINT32_MAX},
    [REGISTER_FLOAT32] = {2, -FLT_MAX, FLT_MAX},
    [REGISTER_INT64] = {4, -0x1p63, 0x1p63 - 1024},
    [REGISTER_UINT64] = {4, 0, 0x1p64 - 2048},
    [REGISTER_FLOAT64] = {4, -DBL_MAX, DBL_MAX},
    [REGISTER_BIT] = {1, 0, 1},
};

bool register_table_has_bits(enum register_table table)
{
    return table == REGISTER_COIL || table == REGISTER_DISCRETE;
}

uint32_t register_width(const struct register_place *place)
{
    return types[place->type].width;
}

static int find_name(const char *word, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (name_equal(word, names[i]))
            return i;
    return -1;
}

int register_table_parse(const char *word)
{
    return find_name(word, register_table_names, REGISTER_TABLES);
}

int register_order_parse(const char *word)
{
    return find_name(word, register_order_names, REGISTER_ORDERS);
}

int register_type_parse(const char *word, struct register_place *place)
{
    const int type = find_name(word, register_type_names, REGISTER_BIT);
    uint32_t bit = 0;
    if (type < 0 && (strncasecmp(word, "bit", strlen("bit")) != 0 ||
                     !register_address_parse(word + strlen("bit"), &bit) || bit > 15))
        return -1;
    place->type = type < 0 ? REGISTER_BIT : (enum register_type)type;
    place->bit = bit;
    return 0;
}

bool register_address_parse(const char *word, uint32_t *address)
{
    const bool is_hex = strncasecmp(word, "0x", 2) == 0;
    const char *digits = is_hex ? word + 2 : word;
    const size_t count = strspn(digits, is_hex ? DIGITS "abcdefABCDEF" : DIGITS);
    if (count == 0 || count > 6 || digits[count])
        return false;
    *address = (uint32_t)strtoul(digits, NULL, is_hex ? 16 : 10);
    return true;
}

bool register_from_manual(uint32_t number, enum register_table *table, uint32_t *address)
{
    const uint32_t base = number >= 100000 ? 100000 : 10000, first_digit = number / base;
    if (number % base == 0 || number % base > REGISTER_LAST_ADDRESS + 1)
        return false;
    *address = number % base - 1;
    *table = first_digit == 1 ? REGISTER_DISCRETE : REGISTER_INPUT;
    if (first_digit == 4)
        *table = REGISTER_HOLDING;
    return first_digit == 1 || first_digit == 3 || first_digit == 4;
}

/* The index of the register with the value's nth most significant 16 bits. */
static uint32_t word_index(const struct register_place *place, uint32_t nth)
{
    return place->order & ORDER_CDAB ? register_width(place) - 1 - nth : nth;
}

static uint16_t swap_if_asked(const struct register_place *place, uint16_t word)
{
    const bool swaps = (place->order & ORDER_BADC) && !register_table_has_bits(place->table);
    return swaps ? __builtin_bswap16(word) : word;
}

/* As a double, the float nearest to -999.9 is -999.9000244. The decimal that the device meant is
 * what `missing` must match, and it packs better. A float that no short decimal gives stays. */
static double as_decimal(float number)
{
    if (number == 0 || !isfinite(number))
        return number;
    const int whole_digits = (int)floor(log10(fabs((double)number))) + 1;
    for (int digits = FLOAT_DIGITS - 1; digits <= FLOAT_DIGITS; digits++) {
        const int decimals = digits - whole_digits;
        if (decimals < 0 || decimals > EXACT_POWERS)
            continue;
        const double power = pow(10, decimals), decimal = nearbyint(number * power) / power;
        if ((float)decimal == number)
            return decimal;
    }
    return number;
}

double register_decode(const struct register_place *place, const uint16_t *words)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < register_width(place); i++)
        bits = bits << 16 | swap_if_asked(place, words[word_index(place, i)]);
    const uint32_t low_bits = (uint32_t)bits;
    float single;
    double number;
    switch (place->type) {
    case REGISTER_INT16:
        return (int16_t)bits;
    case REGISTER_INT32:
        return (int32_t)bits;
    case REGISTER_INT64:
        return (double)(int64_t)bits;
    case REGISTER_FLOAT32:
        memcpy(&single, &low_bits, sizeof single);
        return as_decimal(single);
    case REGISTER_FLOAT64:
        memcpy(&number, &bits, sizeof number);
        return number;
    case REGISTER_BIT:
        return (double)(bits >> place->bit & 1);
    default:
        return (double)bits;
    }
}

bool register_encode(const struct register_place *place, double number,
                     uint16_t words[REGISTER_WIDEST])
{
    const bool is_float = place->type == REGISTER_FLOAT32 || place->type == REGISTER_FLOAT64;
    const double wanted = is_float ? number : round(number);
    const double value = fmin(fmax(wanted, types[place->type].lowest), types[place->type].highest);
    uint64_t bits;
    if (place->type == REGISTER_FLOAT32) {
        const float single = (float)value;
        uint32_t low_bits;
        memcpy(&low_bits, &single, sizeof single);
        bits = low_bits;
    } else if (place->type == REGISTER_FLOAT64) {
        memcpy(&bits, &value, sizeof value);
    } else {
        bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value << place->bit;
    }
    for (uint32_t i = register_width(place); i-- > 0; bits >>= 16)
        words[word_index(place, i)] = swap_if_asked(place, (uint16_t)bits);
    return value == wanted;
}
