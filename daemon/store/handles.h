/* The inside of the store's handles. Private to the store. */
#ifndef STORE_HANDLES_H
#define STORE_HANDLES_H

#include "store/database.h"

struct store_reader {
    struct database db;
};

struct store {
    struct store_reader reader;
    uint64_t rollbacks;
};

#endif
