#include "models/fleet_update.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/bytes.h"
#include "loop/clock.h"
#include "store/mark_table.h"
#include "store/peer_table.h"
#include "train/model_kind.h"

int fleet_update_init(struct fleet_update *update, const struct registry *registry,
                      const struct model *model, struct peer_changes *changes, struct error *err)
{
    const struct model_settings *settings = model->settings;
    STAILQ_INIT(&update->changes);
    STAILQ_CONCAT(&update->changes, changes);
    snprintf(update->model, sizeof update->model, "%s", settings->name);
    update->corrects = settings->correction == SETTINGS_CORRECTION_ON;
    update->takes_broker_peers = settings->fleet == SETTINGS_FLEET_ON;
    update->coverage = settings->train.coverage;
    update->now = clock_rows_until();
    update->offered_at = clock_wall_ms();
    update->before = fleet_retain(model->fleet);

    update->room = store_room_for_peers(registry->settings->max_size);
    for (size_t i = 0; !STAILQ_EMPTY(&update->changes) && i < registry->count; i++) {
        const struct model *each = registry->models[i];
        update->room -= each == model ? 0 : fleet_bytes(each->fleet);
        if (name_map_put(&update->configured, each->settings->name, update, err))
            return -1;
    }

    /* A reload may free the settings meanwhile. */
    struct train_config train = settings->train;
    const char *key;
    update->rules.spec = feature_spec_copy(settings->spec, err);
    update->rules.graph =
        update->rules.spec ? model_kind_build(&train, settings->spec, &key, err) : NULL;
    update->rules.members = train.members;
    return update->rules.graph ? 0 : -1;
}

void peer_changes_end(struct peer_changes *changes, const char *model, const struct error *failure)
{
    /* A `done` may submit another to the same list. */
    struct peer_changes ended = STAILQ_HEAD_INITIALIZER(ended);
    STAILQ_CONCAT(&ended, changes);
    for (struct peer_change *change; (change = STAILQ_FIRST(&ended));) {
        STAILQ_REMOVE_HEAD(&ended, link);
        change->done(change, model,
                     change->refusal.code != ERROR_NONE ? &change->refusal : failure);
        free(change->file);
        free(change);
    }
}

void fleet_update_free(struct fleet_update *update)
{
    feature_spec_free(update->rules.spec);
    tanhd_graph_free(update->rules.graph);
    name_map_clear(&update->configured, NULL);
    fleet_release(update->before);
    fleet_release(update->after);
}

/* Fills in all of *peer. Without a version, *err says why. */
static int load_peer(const struct fleet_update *update, const struct stored_peer *stored,
                     struct peer *peer, struct error *err)
{
    *peer = (struct peer){.offered_at = stored->offered_at,
                          .is_from_broker = stored->is_from_broker,
                          .checksum = checksum_add(0, stored->file, stored->size),
                          .size = stored->size};
    snprintf(peer->name, sizeof peer->name, "%s", stored->name);
    struct model_bundle *bundle = peer_model_load(stored->file, stored->size, &update->rules, err);
    peer->version = bundle ? model_version_wrap(bundle, err) : NULL;
    if (peer->version)
        return 0;
    memcpy(peer->misfit, err->message,
           text_cut(err->message, strlen(err->message), sizeof peer->misfit - 1));
    return -1;
}

/* One that no longer suits stays, since the next reload may undo a slip in the configuration. */
static int take_stored(void *context, const struct stored_peer *stored, struct error *err)
{
    struct fleet_update *update = context;
    struct peer peer;
    if (update->after->count == MOST_PEERS ||
        (stored->is_from_broker && !update->takes_broker_peers))
        return 0;
    if (load_peer(update, stored, &peer, err) && err->code == ERROR_SYSTEM)
        return -1;
    fleet_put(update->after, &peer);
    return 0;
}

/* `bundles` is the room for its list. */
static struct ranking_task describe_task(const struct fleet_update *update,
                                         const struct sample_source *source,
                                         const struct model_bundle *bundles[MOST_PEERS])
{
    const struct fleet *fleet = update->after;
    for (size_t i = 0; i < fleet->count; i++)
        bundles[i] = fleet->peers[i].version ? fleet->peers[i].version->bundle : NULL;
    return (struct ranking_task){update->rules.spec, update->coverage, update->corrects, bundles,
                                 fleet->count,       source,           update->now};
}

/* Returns the peer that must go for this one to come, or NULL with the reason why none does. */
static const struct peer *find_worst(const struct fleet_update *update, const struct peer *peer,
                                     const struct sample_source *source, struct error *err)
{
    const struct fleet *fleet = update->after;
    for (size_t i = 0; i < fleet->count; i++)
        if (!fleet->peers[i].version)
            return &fleet->peers[i];
    const struct model_bundle *bundles[MOST_PEERS];
    const struct ranking_task task = describe_task(update, source, bundles);
    size_t place;
    if (ranking_find_place(&task, peer->version->bundle, &place, err))
        return NULL;
    if (place < MOST_PEERS)
        return &fleet->peers[place];
    error_set(err, ERROR_TOO_LARGE,
              "the model has the limit of %d peers, and this one has not shown itself better than "
              "any of them",
              MOST_PEERS);
    return NULL;
}

static int offer(struct fleet_update *update, struct peer_change *change,
                 const struct sample_source *source, struct error *err)
{
    struct fleet *fleet = update->after;
    const struct stored_peer stored = {update->model,          change->peer, update->offered_at,
                                       change->is_from_broker, change->file, change->size};
    struct peer peer;
    if (change->is_from_broker && !update->takes_broker_peers)
        return error_set(err, ERROR_BAD_REQUEST, "the model has left the fleet since it came");
    if (load_peer(update, &stored, &peer, err))
        return -1;
    const struct peer *old = fleet_find(fleet, peer.name);
    int result = 0;
    /* The same file again is no news, unless the operator now vouches for what the broker gave. */
    if (old && old->version && old->checksum == peer.checksum && old->size == peer.size &&
        (peer.is_from_broker || !old->is_from_broker))
        goto unused;
    if (!old && fleet->count == MOST_PEERS) {
        old = find_worst(update, &peer, source, err);
        result = old ? 0 : -1;
        if (!old)
            goto unused;
        memcpy(change->displaced, old->name, sizeof change->displaced);
    }
    if (fleet_bytes(fleet) - (old ? (int64_t)old->size : 0) + (int64_t)peer.size > update->room) {
        result = error_set(err, ERROR_TOO_LARGE,
                           "the peers' files would take over a tenth of [store] max_size; raise "
                           "that, or withdraw some");
        goto unused;
    }
    if (old)
        fleet_remove(fleet, old);
    fleet_put(fleet, &peer);
    change->has_effect = true;
    return 0;

unused:
    model_version_release(peer.version);
    return result;
}

/* The broker can take back only what came through it. */
static void withdraw(struct fleet *fleet, struct peer_change *change)
{
    const struct peer *peer = fleet_find(fleet, change->peer);
    change->has_effect = peer && (peer->is_from_broker || !change->is_from_broker);
    if (change->has_effect)
        fleet_remove(fleet, peer);
}

static int rank(struct fleet_update *update, const struct sample_source *source, struct error *err)
{
    struct fleet *fleet = update->after;
    const struct model_bundle *bundles[MOST_PEERS];
    const struct ranking_task task = describe_task(update, source, bundles);
    if (ranking_make(&fleet->ranking, &task, err))
        return -1;
    if (!fleet->ranking.stand_in)
        return 0;
    for (size_t i = 0; i < fleet->ranking.committee.count; i++)
        fleet->work += peer_model_work(fleet->ranking.committee.members[i]);
    fleet->stand_in = model_version_wrap(fleet->ranking.stand_in, err);
    fleet->ranking.stand_in = NULL;
    return fleet->stand_in ? 0 : -1;
}

int fleet_update_run(struct fleet_update *update, struct store_reader *reader, struct error *err)
{
    const struct sample_source source = store_marked_source(reader, update->model);
    update->after = fleet_copy(update->reads_store ? NULL : update->before, err);
    if (!update->after ||
        (update->reads_store && store_read_peers(reader, update->model, take_stored, update, err)))
        return -1;
    for (struct peer_change *change = STAILQ_FIRST(&update->changes); change;
         change = STAILQ_NEXT(change, link)) {
        struct error refusal;
        if (!change->file)
            withdraw(update->after, change);
        else if (offer(update, change, &source, &refusal))
            change->refusal = refusal;
    }
    return update->after->count > 0 ? rank(update, &source, err) : 0;
}

int64_t fleet_update_bytes(const struct fleet_update *update)
{
    int64_t bytes = -1;
    for (const struct peer_change *change = STAILQ_FIRST(&update->changes); change;
         change = STAILQ_NEXT(change, link))
        if (change->has_effect)
            bytes = (bytes < 0 ? 0 : bytes) + (int64_t)change->size;
    return bytes;
}

/* By the very spelling: the table tells apart some names that are one peer's, such as "a b" and
 * "a  b", and would keep a file under each. */
static bool holds(const struct fleet *fleet, const char *name)
{
    const struct peer *peer = fleet_find(fleet, name);
    return peer && strcmp(peer->name, name) == 0;
}

static bool stays(void *context, const char *model, const char *name)
{
    const struct fleet_update *update = context;
    if (name_equal(model, update->model))
        return holds(update->after, name);
    return name_map_get(&update->configured, model) != NULL;
}

int fleet_update_store(struct fleet_update *update, struct store *store, struct error *err)
{
    if (store_drop_peers(store, stays, update, err))
        return -1;
    for (const struct peer_change *change = STAILQ_FIRST(&update->changes); change;
         change = STAILQ_NEXT(change, link)) {
        const struct stored_peer peer = {update->model,          change->peer, update->offered_at,
                                         change->is_from_broker, change->file, change->size};
        if (change->has_effect && change->file && holds(update->after, change->peer) &&
            store_save_peer(store, &peer, err))
            return -1;
    }
    return 0;
}
