/* The sources of samples, for people. */
#ifndef CTL_SOURCES_H
#define CTL_SOURCES_H

#include <jansson.h>

/* Prints the `sources` of a reply. */
void sources_show(json_t *reply);

#endif
