/* The status page. It reads the store, so draw it off the loop. */
#ifndef PUBLISH_PAGE_H
#define PUBLISH_PAGE_H

#include <stdio.h>

#include "publish/status.h"

/* The work has a bound that does not depend on the store's size. What cannot be read is named on
 * the page, in its place. */
void page_write(FILE *out, const struct status *status);

#endif
