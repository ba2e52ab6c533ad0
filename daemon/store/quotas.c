#include "store/quotas.h"

#include <math.h>
#include <stdlib.h>

/* Needed samples go before the loose ones fall below this part of the store. That leaves room for
 * small channels, and for inputs whose labels are yet to come. */
#define LOOSE_PART 0.1
#define HALVINGS 40 /* Of the search for a level, which then is right to a byte. */

/* While one level is sought for each model, within which its channels must stay. */
struct model_level {
    double low, high, kept;
};

/* Sets the quota that leaves the share no more than `level` bytes, and returns the bytes left. */
static double cut(struct share *share, double bytes, double level)
{
    const double kept = fmin((double)share->samples, floor(level / bytes));
    share->quota = share->samples - (int64_t)kept;
    return kept * bytes;
}

static double cut_loose(struct inventory *inventory, double level)
{
    double kept = 0;
    for (size_t i = 0; i < inventory->holding_count; i++)
        kept += cut(&inventory->holdings[i].loose, inventory->holdings[i].bytes, level);
    return kept;
}

static void share_out_loose(struct inventory *inventory, double loose, double wanted)
{
    double low = 0, high = loose + 1;
    for (int i = 0; i < HALVINGS; i++) {
        const double level = (low + high) / 2;
        if (cut_loose(inventory, level) <= loose - wanted)
            low = level;
        else
            high = level;
    }
    cut_loose(inventory, wanted > 0 ? low : INFINITY);
}

/* Cuts each claim at its model's lower bound, or else halfway to the upper one. */
static void cut_claims(struct inventory *inventory, struct model_level *models, bool is_final)
{
    for (size_t i = 0; i < inventory->model_count; i++)
        models[i].kept = 0;
    for (size_t i = 0; i < inventory->claim_count; i++) {
        struct claim *claim = &inventory->claims[i];
        struct model_level *model = &models[claim->model];
        model->kept += cut(&claim->needed, inventory->holdings[claim->holding].bytes,
                           is_final ? model->low : (model->low + model->high) / 2);
    }
}

/* Sets the quotas that leave no model more than `level` bytes. */
static void cut_models(struct inventory *inventory, struct model_level *models, double level)
{
    for (size_t i = 0; i < inventory->model_count; i++)
        models[i] = (struct model_level){.high = level};
    for (int halving = 0; halving < HALVINGS; halving++) {
        cut_claims(inventory, models, false);
        for (struct model_level *model = models; model < models + inventory->model_count; model++) {
            const double middle = (model->low + model->high) / 2;
            if (model->kept <= level)
                model->low = middle;
            else
                model->high = middle;
        }
    }
    cut_claims(inventory, models, true);
}

/* About the bytes that the claims' quotas free. Models that read one channel mostly need the same
 * samples of it, so the largest claim is taken to hold the others. */
static double freed_by_claims(const struct inventory *inventory)
{
    double freed = 0;
    for (size_t i = 0; i < inventory->holding_count; i++) {
        const struct holding *holding = &inventory->holdings[i];
        int64_t before = 0, after = 0;
        for (size_t k = 0; k < holding->claim_count; k++) {
            const struct share *needed = &inventory->claims[holding->first_claim + k].needed;
            if (needed->samples > before)
                before = needed->samples;
            if (needed->samples - needed->quota > after)
                after = needed->samples - needed->quota;
        }
        /* Where they differ, they need more than the largest does, and free more too. */
        if (before > 0)
            freed += (double)(before - after) / (double)before * holding->bytes *
                     (double)(holding->samples - holding->loose.samples);
    }
    return freed;
}

static int share_out_needed(struct inventory *inventory, double needed, double wanted,
                            struct error *err)
{
    struct model_level *models = calloc(inventory->model_count + 1, sizeof *models);
    if (!models)
        return error_no_memory(err);
    double low = 0, high = needed + 1;
    for (int i = 0; i < HALVINGS; i++) {
        const double level = (low + high) / 2;
        cut_models(inventory, models, level);
        if (freed_by_claims(inventory) >= wanted)
            low = level;
        else
            high = level;
    }
    cut_models(inventory, models, low);
    free(models);
    return 0;
}

int quotas_set(struct inventory *inventory, double part, struct error *err)
{
    double all = 0;
    for (size_t i = 0; i < inventory->holding_count; i++)
        all += (double)inventory->holdings[i].samples * inventory->holdings[i].bytes;
    const double loose = cut_loose(inventory, INFINITY), wanted = part * all;
    const double of_loose = fmin(wanted, fmax(0, loose - LOOSE_PART * (all - wanted)));
    share_out_loose(inventory, loose, of_loose);
    if (wanted - of_loose < 1)
        return 0;
    return share_out_needed(inventory, all - loose, wanted - of_loose, err);
}
