#include "store/news.h"

#include <stdlib.h>

#include "store/owned_sample.h"

bool store_news_is_empty(const struct store_news *news)
{
    return news->erasure_count == 0 && news->losing_count == 0 && news->lost_block.number == 0 &&
           !news->set_aside && !news->was_rescued;
}

void store_news_free(struct store_news *news)
{
    for (size_t i = 0; i < news->erasure_count; i++)
        sample_release(&news->erasures[i].newest);
    for (size_t i = 0; i < news->losing_count; i++)
        free(news->losing_models[i]);
    sample_release(&news->loss.newest);
    free(news->losing_models);
    free(news->set_aside);
    *news = (struct store_news){0};
}
