#include "publish/ration.h"

#include "features/buckets.h"

struct counted_visit {
    struct ration *ration;
    sample_visitor visit;
    void *context;
};

static bool visit_counted(void *context, const struct sample *sample)
{
    const struct counted_visit *counted = context;
    return --counted->ration->left >= 0 && counted->visit(counted->context, sample);
}

static int scan(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err)
{
    struct ration *ration = context;
    struct counted_visit counted = {ration, visit, visit_context};
    ration->left -= BUCKET_SKIPS_WORTH_A_SCAN;
    if (ration->left >= 0 && ration->whole.scan(ration->whole.context, channel, after, until,
                                                visit_counted, &counted, err))
        return -1;
    if (ration->left < 0)
        return error_set(err, ERROR_TOO_LARGE,
                         "its rows take more samples than this page may read for it");
    return 0;
}

struct sample_source ration_source(struct ration *ration)
{
    return (struct sample_source){scan, ration};
}
