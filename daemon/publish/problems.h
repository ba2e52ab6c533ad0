/* Is it working, and if not, why? The one answer that the terminal, the page and the metrics give.
 */
#ifndef PUBLISH_PROBLEMS_H
#define PUBLISH_PROBLEMS_H

#include <jansson.h>

/* Adds "problems", with the errors first, and the "summary" that follows from them. */
void problems_add(json_t *status);

#endif
