/* A segment: the few samples that each of many channels brought in one commit.
 *
 * It is quick to write and to pick one channel from, and is not compressed as a whole. It starts
 * with the first times of its first channel. Channels that were sampled together have the same, so
 * their times take a byte each.
 *
 *     how many reference times there are, and those, in eight bytes each
 *     an entry for each channel: its slot, and then for each sample
 *         a tag: the value's form, whether the sample is new, and whether it is the last
 *         the time, less its reference or else less where the last interval would put it
 *         the value: digits less the last digits, or eight bytes, or a word, or nothing
 *
 * This is a stored format. A change needs a new format of the database. */
#ifndef CODEC_SEGMENT_H
#define CODEC_SEGMENT_H

#include "codec/bytes.h"
#include "codec/sample_list.h"

#define SEGMENT_SLOTS 512

/* Adds an entry of one sample or more to a segment, which starts empty. A sample `is_new` if it
 * replaces none; NULL says that of all. */
void segment_put(struct byte_writer *segment, size_t slot, const struct sample *samples,
                 const bool *is_new, size_t count);

struct segment_entry {
    size_t slot;
    size_t count, new_count;
    int64_t newest;
    size_t end; /* Where the next entry starts, or the segment's size. */
};

/* Reads the entry at `offset`, or the first for 0, and adds its samples to the list unless that is
 * NULL. Returns 1, or 0 if it is damaged, or -1 if memory is short. Any bytes are safe to read. */
int segment_take(const uint8_t *segment, size_t size, size_t offset, struct segment_entry *entry,
                 struct sample_list *list, struct error *err);

uint32_t segment_checksum(int64_t id, const void *segment, size_t size);

#endif
