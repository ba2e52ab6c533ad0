#include "publish/material.h"

#include <inttypes.h>

#include "base/times.h"

#define TRIAL_ROWS 16
#define MOST_ROW_BYTES ((size_t)4 << 20)
#define MOST_VERSION_BYTES ((size_t)8 << 20) /* Of their files, beyond which none is added. */

bool material_is_unseen(const struct model_bundle *version, int64_t time)
{
    const int64_t through = version->stats->through;
    return time > through && time >= time_add(through, version->rows->horizon);
}

/* Adds the size of its file to *bytes. */
static struct model_bundle *read_version(struct store_reader *reader, const char *model,
                                         int64_t number, size_t *bytes, struct error *err)
{
    struct stored_model stored = {0};
    const int found = store_read_model(reader, model, number, &stored, err);
    struct model_bundle *bundle = NULL;
    if (found == 1 && stored.version == number)
        bundle = model_bundle_load(stored.file, stored.size, err);
    else if (found >= 0)
        error_set(err, ERROR_STORAGE, "version %" PRId64 " is not in the store", number);
    *bytes += stored.size;
    stored_model_free(&stored);
    return bundle;
}

/* A few rows first, which tell how many the ration allows. Half of it is left for other uses. */
static int read_rows(struct material *material, struct ration *ration, int64_t now,
                     struct error *err)
{
    const struct feature_spec *spec = material->versions[0].bundle->rows;
    const struct sample_source source = ration_source(ration);
    const int64_t before = ration->left;
    struct window_size size = {.rows = TRIAL_ROWS, .bytes = MOST_ROW_BYTES};
    if (dataset_build(&material->rows, spec, &size, &source, now, err))
        return -1;
    if (material->rows.count < TRIAL_ROWS)
        return 0;

    const int64_t allowed = ration->left / 2 * TRIAL_ROWS / (before - ration->left + 1);
    size.rows = allowed < MATERIAL_MOST_ROWS ? (size_t)allowed : MATERIAL_MOST_ROWS;
    material->is_cut = true;
    if (size.rows <= TRIAL_ROWS)
        return 0;
    struct dataset more;
    if (dataset_build(&more, spec, &size, &source, now, err))
        return err->code == ERROR_TOO_LARGE ? 0 : -1;
    dataset_free(&material->rows);
    material->rows = more;
    material->is_cut = more.capped || (more.count == size.rows && size.rows < MATERIAL_MOST_ROWS);
    return 0;
}

/* One that cannot be read ends the list, which only leaves more rows marked as learned. */
static void read_earlier(struct material *material, struct store_reader *reader, const char *model,
                         size_t bytes)
{
    struct error unused;
    const struct model_bundle *later = material->versions[0].bundle;
    int64_t number = material->versions[0].number;
    while (material->version_count < STORE_VERSIONS_KEPT && bytes < MOST_VERSION_BYTES &&
           !material_is_unseen(later, material->rows.times[0]) &&
           (number = store_find_earlier(reader, model, number, &unused)) > 0) {
        struct model_bundle *earlier = read_version(reader, model, number, &bytes, &unused);
        const bool fits = earlier && feature_spec_equal(earlier->rows, later->rows);
        if (fits && earlier->stats->through < later->stats->through) {
            material->versions[material->version_count++] =
                (struct material_version){number, earlier};
            later = earlier;
            continue;
        }
        model_bundle_free(earlier);
        if (!fits)
            return;
    }
}

int material_read(struct material *material, struct store_reader *reader, struct ration *ration,
                  const char *model, int64_t serving, int64_t now, struct error *err)
{
    size_t bytes = 0;
    *material = (struct material){
        .versions = {{serving, read_version(reader, model, serving, &bytes, err)}},
        .version_count = 1,
    };
    if (!material->versions[0].bundle || read_rows(material, ration, now, err))
        return -1;
    if (material->rows.count > 0)
        read_earlier(material, reader, model, bytes);
    return 0;
}

void material_free(struct material *material)
{
    dataset_free(&material->rows);
    for (size_t i = 0; i < material->version_count; i++)
        model_bundle_free(material->versions[i].bundle);
}
