#include "store/owned_sample.h"

#include <stdlib.h>
#include <string.h>

int64_t sample_stored_bytes(const struct sample *sample)
{
    return SAMPLE_STORED_BYTES + (sample->kind == SAMPLE_WORD ? (int64_t)strlen(sample->word) : 0);
}

int sample_copy(struct sample *copy, const struct sample *sample)
{
    char *word = sample->kind == SAMPLE_WORD ? strdup(sample->word) : NULL;
    if (sample->kind == SAMPLE_WORD && !word)
        return -1;
    *copy = *sample;
    copy->word = word;
    return 0;
}

void sample_release(struct sample *copy)
{
    free((char *)copy->word);
    copy->word = NULL;
}
