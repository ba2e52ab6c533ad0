/* A sink that writes down what it is given, as text to compare. */
#ifndef TESTS_SINK_FIXTURE_H
#define TESTS_SINK_FIXTURE_H

#include "base/times.h"
#include "ingest/sink.h"

#define SINK_NOW (INT64_C(1767225600) * SECOND) /* 2026-01-01 */

/* A line for each: "name=1.5", "name=word", "name=gap", with " @-2" for a time so many seconds from
 * now; "rejected: why"; "ignored name". Channels whose name ends in "mode" have categories. */
struct notes {
    struct sink sink;
    char text[8192];
};

void notes_start(struct notes *notes);

#endif
