#include "models/fleet.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct fleet *fleet_copy(const struct fleet *fleet, struct error *err)
{
    struct fleet *copy = calloc_or_error(1, sizeof *copy, err);
    if (!copy)
        return NULL;
    copy->references = 1;
    for (; fleet && copy->count < fleet->count; copy->count++) {
        copy->peers[copy->count] = fleet->peers[copy->count];
        model_version_retain(fleet->peers[copy->count].version);
    }
    return copy;
}

struct fleet *fleet_retain(struct fleet *fleet)
{
    if (fleet)
        fleet->references++;
    return fleet;
}

void fleet_release(struct fleet *fleet)
{
    if (!fleet || --fleet->references > 0)
        return;
    model_version_release(fleet->stand_in);
    ranking_free(&fleet->ranking);
    for (size_t i = 0; i < fleet->count; i++)
        model_version_release(fleet->peers[i].version);
    free(fleet);
}

const struct peer *fleet_find(const struct fleet *fleet, const char *name)
{
    for (size_t i = 0; fleet && i < fleet->count; i++)
        if (name_equal(fleet->peers[i].name, name))
            return &fleet->peers[i];
    return NULL;
}

int64_t fleet_bytes(const struct fleet *fleet)
{
    int64_t bytes = 0;
    for (size_t i = 0; fleet && i < fleet->count; i++)
        bytes += (int64_t)fleet->peers[i].size;
    return bytes;
}

const struct committee *fleet_committee(const struct fleet *fleet,
                                        const struct model_version *version)
{
    struct error difference;
    if (!fleet || !fleet->stand_in || !version || version->spec->is_dynamic ||
        feature_spec_compare_labels(fleet->stand_in->spec, version->spec, &difference))
        return NULL;
    return &fleet->ranking.committee;
}

void fleet_put(struct fleet *fleet, const struct peer *peer)
{
    assert(fleet->count < MOST_PEERS);
    size_t at = fleet->count++;
    for (; at > 0 && name_compare(fleet->peers[at - 1].name, peer->name) > 0; at--)
        fleet->peers[at] = fleet->peers[at - 1];
    fleet->peers[at] = *peer;
}

void fleet_remove(struct fleet *fleet, const struct peer *peer)
{
    const size_t at = (size_t)(peer - fleet->peers);
    model_version_release(peer->version);
    fleet->count--;
    memmove(fleet->peers + at, fleet->peers + at + 1, (fleet->count - at) * sizeof *peer);
}
