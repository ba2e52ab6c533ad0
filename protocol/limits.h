/* What the socket accepts. Past a limit, a request gets a refusal that names it. */
#ifndef PROTOCOL_LIMITS_H
#define PROTOCOL_LIMITS_H

#include <stddef.h>

#define MIB ((size_t)1 << 20)

#define LIMIT_REQUEST_BYTES (4 * MIB)
#define LIMIT_ADOPT_BYTES (32 * MIB)
#define LIMIT_REPLY_BYTES (256 * MIB) /* What our own readers take: room for any model. */
#define LIMIT_WAITING_OUTPUT MIB      /* For one client, beside a model. */
#define LIMIT_HELD_BYTES (64 * MIB)   /* Unfinished lines and unread replies, of all clients. */
#define LIMIT_WAITING_REQUESTS (32 * MIB)
#define LIMIT_NESTING 32
#define LIMIT_JSON_BYTES (192 * MIB) /* Of one request, once it is parsed. */
#define LIMIT_WORD_BYTES 512
#define LIMIT_PREDICTED_VALUES 100000 /* In one reply. */
#define LIMIT_READ_SAMPLES 10000      /* Likewise. */
#define LIMIT_BATCHES_IN_A_WRITE 4    /* Our own batches take this part of the largest write. */
#define LIMIT_CLIENTS 512
#define LIMIT_CLIENTS_RESERVED 8 /* Of those, the last few are for privileged users. */
#define LIMIT_AHEAD_MINUTES 5

#endif
