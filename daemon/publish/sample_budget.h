/* A source of samples that gives only so many, which bounds the work of a page. After that, scans
 * fail with ERROR_TOO_LARGE. */
#ifndef PUBLISH_SAMPLE_BUDGET_H
#define PUBLISH_SAMPLE_BUDGET_H

#include "features/source.h"

/* Set the first two, and leave the rest zero. */
struct sample_budget {
    struct sample_source store; /* It has marks. */
    int64_t left;               /* Samples. Starting a scan counts as a few. */
    int64_t floor;              /* What must be left for later. */

    /* Of the scan under way. */
    sample_visitor visit;
    void *visit_context;
};

/* It borrows the budget, and has the store's marks. */
struct sample_source sample_budget_source(struct sample_budget *budget);

#endif
