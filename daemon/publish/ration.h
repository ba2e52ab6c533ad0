/* A source of samples that gives only so many, which bounds the work of whatever reads from it. */
#ifndef PUBLISH_RATION_H
#define PUBLISH_RATION_H

#include <stdint.h>

#include "features/source.h"

struct ration {
    struct sample_source whole;
    int64_t left; /* Samples. Starting a scan counts as a few. */
};

/* Valid as long as the ration. Once that is used up, scans fail with ERROR_TOO_LARGE. */
struct sample_source ration_source(struct ration *ration);

#endif
