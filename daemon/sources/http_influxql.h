/* What InfluxDB 1's clients ask at /query before they write. tanhd has no databases to tell apart,
 * so creating one succeeds and the list of them is empty. */
#ifndef SOURCES_HTTP_INFLUXQL_H
#define SOURCES_HTTP_INFLUXQL_H

#include <stddef.h>

#include "base/error.h"

/* The statement is `query`, or if that is NULL, the field q of the form in `body`. Returns the
 * answer as static JSON text, or NULL. */
const char *influxql_answer(const char *query, const char *body, size_t size, struct error *err);

#endif
