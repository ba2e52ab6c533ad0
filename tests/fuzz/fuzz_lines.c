/* Line protocol. However the stream is split, the samples and the refusals must be the same. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "checked_sink.h"
#include "fuzz.h"
#include "ingest/line_protocol.h"

/* Offers a copy that ends where its memory does. Returns the bytes used. */
static size_t offer(struct line_reader *reader, const uint8_t *data, size_t size,
                    enum line_ending ending)
{
    if (size == 0)
        return 0;
    char *copy = malloc(size);
    REQUIRE(copy);
    const size_t used = line_reader_read(reader, memcpy(copy, data, size), size, SIZE_MAX, ending);
    free(copy);
    REQUIRE(used <= size);
    return used;
}

/* The size picks the unit and the ending, so that an input is plain line protocol. */
static unsigned long read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    static const int64_t units[] = {1, MILLISECOND, SECOND};
    struct checked_sink checked = checked_sink_make();
    struct line_reader reader = {.sink = &checked.sink, .unit = units[size % ARRAY_LENGTH(units)]};
    size_t used = 0;
    for (size_t arrived = piece; arrived < size; arrived += piece)
        used += offer(&reader, data + used, arrived - used, LINE_MORE);
    used += offer(&reader, data + used, size - used, size % 2 ? LINE_WHOLE : LINE_CUT);
    REQUIRE(used == size);
    return checked.checksum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t piece = 1 + size / 16 + size % 7;
    REQUIRE(read_in_pieces(data, size, size) == read_in_pieces(data, size, piece));
    return 0;
}
