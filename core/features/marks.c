#include "features/marks.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"

const char *const mark_kind_names[MARK_KINDS] = {"fault", "maintenance", "bad_data", "normal"};

int mark_kind_parse(const char *text, enum mark_kind *kind, struct error *err)
{
    for (*kind = 0; *kind < MARK_KINDS; ++*kind)
        if (name_equal(text, mark_kind_names[*kind]))
            return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "\"%.100s\" is no kind of mark; use fault, maintenance, bad_data or normal",
                     text);
}

bool mark_excludes_rows(const struct mark *mark)
{
    return mark->kind != MARK_NORMAL;
}

static void free_texts(const struct mark *mark)
{
    free((void *)mark->model);
    free((void *)mark->channel);
    free((void *)mark->note);
}

static const char *copy_text(const char *text, bool *failed)
{
    if (!text || !*text)
        return NULL;
    const char *copy = strdup(text);
    *failed |= !copy;
    return copy;
}

int mark_list_add(struct mark_list *list, const struct mark *mark, struct error *err)
{
    struct mark *items = array_grow(list->items, &list->capacity, list->count + 1, sizeof *items);
    if (!items)
        return error_no_memory(err);
    list->items = items;

    bool failed = false;
    struct mark copy = *mark;
    copy.model = copy_text(mark->model, &failed);
    copy.channel = copy_text(mark->channel, &failed);
    copy.note = copy_text(mark->note, &failed);
    if (failed) {
        free_texts(&copy);
        return error_no_memory(err);
    }
    items[list->count++] = copy;
    return 0;
}

void mark_list_free(struct mark_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free_texts(&list->items[i]);
    free(list->items);
    *list = (struct mark_list){0};
}
