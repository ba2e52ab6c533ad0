/* Where a value lies in a Modbus device, and how its bytes are to be read. */
#ifndef MODBUS_REGISTERS_H
#define MODBUS_REGISTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define REGISTER_LAST_ADDRESS 65535
#define REGISTER_WIDEST 4 /* The registers of a 64-bit value. */

enum register_table {
    REGISTER_COIL,
    REGISTER_DISCRETE,
    REGISTER_INPUT,
    REGISTER_HOLDING,
    REGISTER_TABLES
};

enum register_type {
    REGISTER_INT16,
    REGISTER_UINT16,
    REGISTER_INT32,
    REGISTER_UINT32,
    REGISTER_FLOAT32,
    REGISTER_INT64,
    REGISTER_UINT64,
    REGISTER_FLOAT64,
    REGISTER_BIT, /* One bit of a register, or a coil or a discrete input. */
};

/* The order of a value's bytes on the wire, where a is the most significant. Each is the sum of
 * two choices, which extends the names to 16 and to 64 bits. */
enum register_order {
    ORDER_ABCD = 0,
    ORDER_CDAB = 1, /* The least significant register comes first. */
    ORDER_BADC = 2, /* The two bytes of each register are swapped. */
    ORDER_DCBA = ORDER_CDAB | ORDER_BADC,
    REGISTER_ORDERS
};

extern const char *const register_table_names[REGISTER_TABLES];
extern const char *const register_type_names[REGISTER_BIT];
extern const char *const register_order_names[REGISTER_ORDERS];

struct register_place {
    enum register_table table;
    uint32_t address; /* As it is sent, from 0. */
    enum register_type type;
    enum register_order order;
    unsigned bit; /* For REGISTER_BIT, where 0 is the least significant. */
};

/* Whether each address holds one bit. Those are passed around as registers of 0 or 1. */
bool register_table_has_bits(enum register_table table);

uint32_t register_width(const struct register_place *place); /* The addresses that it takes. */

/* These return the value that the word names, or -1. The last sets `type` and `bit` instead. */
int register_table_parse(const char *word);
int register_order_parse(const char *word);
int register_type_parse(const char *word, struct register_place *place);

/* Reads a decimal or 0x number of up to six digits. It may be above REGISTER_LAST_ADDRESS. */
bool register_address_parse(const char *word, uint32_t *address);

/* Manuals often number holding registers from 40001 or 400001, input registers from 30001 and
 * discrete inputs from 10001. If `number` could be meant so, this gives its table and address. */
bool register_from_manual(uint32_t number, enum register_table *table, uint32_t *address);

/* `words` starts at the place's address. A float may come out as NaN or infinite. */
double register_decode(const struct register_place *place, const uint16_t *words);

/* Rounds a number that is not NaN to the type. If it does not fit, this gives the nearest value
 * that does, and returns false. A bit comes out in its place in the register. */
bool register_encode(const struct register_place *place, double number,
                     uint16_t words[REGISTER_WIDEST]);

#endif
