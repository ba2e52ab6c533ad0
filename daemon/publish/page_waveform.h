/* What the status page shows of waveforms: each one's present spectrum, beside its usual one. */
#ifndef PUBLISH_PAGE_WAVEFORM_H
#define PUBLISH_PAGE_WAVEFORM_H

#include <stdio.h>

#include "publish/status.h"

void page_waveforms_write(FILE *out, const struct status *status);

#endif
