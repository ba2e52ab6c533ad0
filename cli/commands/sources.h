/* The sources of samples, for people. */
#ifndef COMMANDS_SOURCES_H
#define COMMANDS_SOURCES_H

#include <stddef.h>

#include <jansson.h>

/* Prints the `sources` of a reply. */
void sources_show(json_t *reply);

/* The same for at most so many, with those that have failed or rejected something first. */
void sources_show_some(json_t *reply, size_t most);

#endif
