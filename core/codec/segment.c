#include "codec/segment.h"

#include <math.h>

#define MOST_REFERENCES 16

/* A form up to MOST_DECIMALS is a number with so many decimals. */
enum tag {
    FORM_BITS = MOST_DECIMALS + 1,
    FORM_WORD,
    FORM_GAP,
    FORM_MASK = 0x1F,
    IS_NEW = 0x20,
    IS_LAST = 0x40,
};

/* What the writer and the reader of an entry both know when they come to a sample. */
struct history {
    struct byte_reader references;
    uint64_t time, interval, digits;
    size_t count;
};

static struct history start_history(struct byte_reader *segment)
{
    const uint64_t count = bytes_take_varint(segment);
    segment->has_failed |= count > MOST_REFERENCES;
    const uint8_t *references = bytes_take(segment, 8 * count);
    return (struct history){.references = {references, references ? segment->at : NULL, false}};
}

static uint64_t predict_time(struct history *history)
{
    if (history->references.at != history->references.end)
        return bytes_take_fixed(&history->references);
    return history->time + history->interval;
}

static void note_time(struct history *history, uint64_t time)
{
    history->interval = history->count++ > 0 ? time - history->time : 0;
    history->time = time;
}

/* Keeping the last form keeps the difference of the digits small. */
static unsigned choose_form(const struct sample *sample, unsigned last)
{
    if (sample->kind != SAMPLE_NUMBER)
        return sample->kind == SAMPLE_WORD ? FORM_WORD : FORM_GAP;
    if (last <= MOST_DECIMALS && is_decimal(sample->number, last))
        return last;
    return decimals_of_number(sample->number);
}

static void put_value(struct byte_writer *segment, struct history *history, unsigned form,
                      const struct sample *sample)
{
    if (form <= MOST_DECIMALS) {
        const uint64_t digits = digits_of_number(sample->number, form);
        bytes_put_varint(segment, zigzag(digits - history->digits));
        history->digits = digits;
    } else if (form == FORM_BITS) {
        bytes_put_fixed(segment, bits_of_number(sample->number));
    } else if (form == FORM_WORD) {
        bytes_put(segment, sample->word, strlen(sample->word) + 1);
    }
}

void segment_put(struct byte_writer *segment, size_t slot, const struct sample *samples,
                 const bool *is_new, size_t count)
{
    if (segment->size == 0) {
        const size_t references = count < MOST_REFERENCES ? count : MOST_REFERENCES;
        bytes_put_varint(segment, references);
        for (size_t i = 0; i < references; i++)
            bytes_put_fixed(segment, (uint64_t)samples[i].time);
    }
    if (segment->has_failed)
        return;
    uint8_t head[1 + 8 * MOST_REFERENCES]; /* A copy, since the segment moves as it grows. */
    const size_t head_size = 1 + 8 * (size_t)segment->data[0];
    memcpy(head, segment->data, head_size);
    struct history history = start_history(&(struct byte_reader){head, head + head_size, false});

    bytes_put_varint(segment, slot);
    unsigned form = FORM_GAP;
    for (size_t i = 0; i < count; i++) {
        form = choose_form(&samples[i], form);
        const unsigned flags = (!is_new || is_new[i] ? IS_NEW : 0) | (i + 1 == count ? IS_LAST : 0);
        bytes_put_varint(segment, form | flags);
        bytes_put_varint(segment, zigzag((uint64_t)samples[i].time - predict_time(&history)));
        note_time(&history, (uint64_t)samples[i].time);
        put_value(segment, &history, form, &samples[i]);
    }
}

static struct sample take_sample(struct byte_reader *in, struct history *history, unsigned form)
{
    note_time(history, predict_time(history) + unzigzag(bytes_take_varint(in)));
    struct sample sample = {.time = (int64_t)history->time};
    if (form <= MOST_DECIMALS) {
        history->digits += unzigzag(bytes_take_varint(in));
        sample.number = number_of_digits(history->digits, form);
    } else if (form == FORM_BITS) {
        sample.number = number_of_bits(bytes_take_fixed(in));
        in->has_failed |= !isfinite(sample.number);
    } else if (form == FORM_WORD) {
        sample.kind = SAMPLE_WORD;
        sample.word = bytes_take_text(in);
    } else {
        sample.kind = SAMPLE_GAP;
        in->has_failed |= form != FORM_GAP;
    }
    return sample;
}

int segment_take(const uint8_t *segment, size_t size, size_t offset, struct segment_entry *entry,
                 struct sample_list *list, struct error *err)
{
    struct byte_reader in = {segment, segment + size, false};
    struct history history = start_history(&in);
    if (offset > 0)
        in.at = segment + offset;
    *entry = (struct segment_entry){.slot = bytes_take_varint(&in), .newest = INT64_MIN};
    for (uint64_t tag = 0; !(tag & IS_LAST); entry->count++) {
        tag = bytes_take_varint(&in);
        const struct sample sample = take_sample(&in, &history, tag & FORM_MASK);
        if (in.has_failed)
            return 0;
        if (list && sample_list_add(list, &sample, err))
            return -1;
        entry->new_count += (tag & IS_NEW) != 0;
        if (sample.time > entry->newest)
            entry->newest = sample.time;
    }
    entry->end = (size_t)(in.at - segment);
    return entry->slot < SEGMENT_SLOTS;
}

uint32_t segment_checksum(int64_t id, const void *segment, size_t size)
{
    return checksum_add(checksum_add_integer(0, id), segment, size);
}
