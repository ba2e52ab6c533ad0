#include "publish/sample_budget.h"

#include "features/buckets.h"

static bool visit_within_budget(void *context, const struct sample *sample)
{
    struct sample_budget *budget = context;
    return --budget->left >= budget->floor && budget->visit(budget->visit_context, sample);
}

static int scan_within_budget(void *context, const char *channel, int64_t after, int64_t until,
                              sample_visitor visit, void *visit_context, struct error *err)
{
    struct sample_budget *budget = context;
    budget->visit = visit;
    budget->visit_context = visit_context;
    budget->left -= BUCKET_SKIPS_WORTH_A_SCAN;
    if (budget->left >= budget->floor &&
        budget->store.scan(budget->store.context, channel, after, until, visit_within_budget,
                           budget, err))
        return -1;
    if (budget->left < budget->floor)
        return error_set(err, ERROR_TOO_LARGE,
                         "its rows take more samples than this page may read for it");
    return 0;
}

static int list_marks(void *context, int64_t from, int64_t to, struct mark_list *marks,
                      struct error *err)
{
    const struct sample_budget *budget = context;
    return budget->store.list_marks(budget->store.context, from, to, marks, err);
}

struct sample_source sample_budget_source(struct sample_budget *budget)
{
    return (struct sample_source){.scan = scan_within_budget,
                                  .context = budget,
                                  .list_marks = list_marks,
                                  .model = budget->store.model};
}
