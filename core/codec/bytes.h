/* What the stored formats are spelt in: bytes, variable-length integers and decimals.
 *
 * Writers and readers remember a failure and ignore what follows it, so one check at the end does.
 * Integers are unsigned throughout, so that differences wrap around instead of overflowing. */
#ifndef CODEC_BYTES_H
#define CODEC_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Start from {0}, and release `data` with free(). */
struct byte_writer {
    uint8_t *data;
    size_t size, capacity;
    bool has_failed; /* Memory was short. */
};

uint8_t *bytes_extend(struct byte_writer *out, size_t size); /* The new bytes, or NULL. */
void bytes_put(struct byte_writer *out, const void *data, size_t size);
void bytes_put_varint(struct byte_writer *out, uint64_t value); /* LEB128. */
void bytes_put_fixed(struct byte_writer *out, uint64_t value);  /* Eight, the lowest first. */

struct byte_reader {
    const uint8_t *at, *end;
    bool has_failed; /* The bytes ended early. Reads then give NULL or 0. */
};

const uint8_t *bytes_take(struct byte_reader *in, size_t size);
uint64_t bytes_take_varint(struct byte_reader *in);
uint64_t bytes_take_fixed(struct byte_reader *in);
const char *bytes_take_text(struct byte_reader *in); /* With its NUL. */

/* Continues a CRC-32, which starts from 0. */
uint32_t checksum_add(uint32_t checksum, const void *data, size_t size);
uint32_t checksum_add_integer(uint32_t checksum, int64_t value);

/* Zigzag coding maps 0, -1, 1, -2 to 0, 1, 2, 3, so that small values of either sign are short. */
static inline uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ (0 - (value >> 63));
}

static inline uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

static inline uint64_t bits_of_number(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static inline double number_of_bits(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* A sensor's 21.37 is the double nearest to 2137 / 10^2, and IEEE division gives exactly that. So
 * it can be stored as its digits and its number of decimals, as in ALP (Afroozeh et al., 2023). */
#define MOST_DECIMALS 15

extern const double powers_of_ten[MOST_DECIMALS + 1];

static inline double number_of_digits(uint64_t digits, unsigned decimals)
{
    return (double)(int64_t)digits / powers_of_ten[decimals];
}

/* The nearest, or 0 for a number too large to have any. */
static inline uint64_t digits_of_number(double number, unsigned decimals)
{
    const double scaled = number * powers_of_ten[decimals];
    if (!(scaled > -0x1p53 && scaled < 0x1p53))
        return 0;
    return (uint64_t)(int64_t)(scaled < 0 ? scaled - 0.5 : scaled + 0.5);
}

static inline bool is_decimal(double number, unsigned decimals)
{
    const double nearest = number_of_digits(digits_of_number(number, decimals), decimals);
    return bits_of_number(nearest) == bits_of_number(number);
}

/* The fewest decimals that spell the number exactly, or MOST_DECIMALS + 1. */
unsigned decimals_of_number(double number);

#endif
