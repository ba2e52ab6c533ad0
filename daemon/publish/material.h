/* What a replay needs from the store: a model's newest labelled rows, and the versions that can
 * predict them without having learned them. */
#ifndef PUBLISH_MATERIAL_H
#define PUBLISH_MATERIAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/model_bundle.h"
#include "publish/ration.h"
#include "store/models.h"

#define MATERIAL_MOST_ROWS 360

struct material {
    struct dataset rows;
    bool is_cut; /* The ration allowed fewer rows than there are. */

    /* The serving version first. Each further one is older, reads the same rows, has learned up to
     * an earlier time, and has not been rolled back from. */
    struct material_version {
        int64_t number;
        struct model_bundle *bundle;
    } versions[STORE_VERSIONS_KEPT];
    size_t version_count;
};

/* `now` is as dataset_build() takes it. Fails with ERROR_TOO_LARGE if the ration is too small for
 * even a few rows. Release it with material_free(), after a failure too. */
int material_read(struct material *material, struct store_reader *reader, struct ration *ration,
                  const char *model, int64_t serving, int64_t now, struct error *err);
void material_free(struct material *material);

/* Whether a version could have predicted the row of this time: it has learned neither that row nor,
 * for a forecast, any label that came after the time. */
bool material_is_unseen(const struct model_bundle *version, int64_t time);

#endif
