/* The model files of like machines, by the model that they were offered to. */
#ifndef STORE_PEER_TABLE_H
#define STORE_PEER_TABLE_H

#include <stdbool.h>

#include "store/reader.h"

struct store;

/* It owns nothing. */
struct stored_peer {
    const char *model, *name;
    int64_t offered_at;
    bool is_from_broker;
    const void *file;
    size_t size;
};

/* All peers' files together may take this many bytes. They are never pruned. */
int64_t store_room_for_peers(int64_t max_size);

typedef int (*peer_visitor)(void *context, const struct stored_peer *peer, struct error *err);

/* Visits a model's peers, in the order of their names, until `visit` fails. If `model` is NULL, it
 * visits those of all models, in any order. */
int store_read_peers(struct store_reader *reader, const char *model, peer_visitor visit,
                     void *context, struct error *err);

int store_save_peer(struct store *store, const struct stored_peer *peer, struct error *err);

/* Deletes the peers, of any model, for which `keeps` is false. */
int store_drop_peers(struct store *store,
                     bool (*keeps)(void *context, const char *model, const char *name),
                     void *context, struct error *err);

#endif
