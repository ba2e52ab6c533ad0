/* Values that are lists. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/graph.h>

#include "base/units.h"
#include "config/outline.h"
#include "config/values.h"

/* No row could use a longer list. */
#define MAX_ITEMS TANHD_MAX_FEATURES

struct growing_words {
    struct word_list *words;
    size_t capacity;
    struct pool *pool;
};

static int too_long(struct error *err)
{
    return error_set(err, ERROR_CONFIG, "a list may have at most %d items", MAX_ITEMS);
}

/* `word` is NULL if making it failed. */
static int add_word(struct growing_words *list, char *word, struct error *err)
{
    struct word_list *words = list->words;
    if (!word || name_check(word, err) < 0)
        return -1;
    if (words->count == MAX_ITEMS)
        return too_long(err);
    char **items =
        pool_grow(list->pool, words->items, &list->capacity, words->count + 1, sizeof *items, err);
    if (!items)
        return -1;
    words->items = items;
    items[words->count++] = word;
    return 0;
}

/* Cuts the first item, with its quotes, off *rest. NULL if its quotes are wrong. */
static char *cut_item(char **rest, struct error *err)
{
    char *item = *rest + strspn(*rest, " \t");
    const char *quote = outline_closing_quote(item);
    char *end = strchrnul(quote ? quote : item, ',');
    *rest = end + (*end == ',');
    *end = '\0';
    outline_trim(item);
    if (*item == '"' && (!quote || quote[1])) {
        error_set(err, ERROR_CONFIG, "the quotes in %.80s do not enclose the item", item);
        return NULL;
    }
    return item;
}

/* Reads "3" or "0-15", and moves *text past it. */
static bool scan_range(const char **text, unsigned long *first, unsigned long *last)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *first = *last = strtoul(*text, &end, 10);
    const char *dash = end + strspn(end, " ");
    if (*dash == '-') {
        const char *second = dash + 1 + strspn(dash + 1, " ");
        if (!isdigit((unsigned char)*second))
            return false;
        *last = strtoul(second, &end, 10);
    }
    *text = end;
    return *last <= UINT32_MAX;
}

/* Adds the names that `name` stands for. "{08-11}" keeps its leading zeros. */
static int add_counted(struct growing_words *list, const char *name, struct error *err)
{
    const char *brace = strchr(name, '{');
    const char *rest = brace ? brace + 1 : "";
    unsigned long first;
    unsigned long last;
    if (!brace || !scan_range(&rest, &first, &last) || *rest != '}' ||
        !memchr(brace, '-', (size_t)(rest - brace)))
        return add_word(list, pool_printf(list->pool, err, "%s", name), err);
    if (first > last)
        return error_set(err, ERROR_CONFIG, "%.80s counts down", name);
    if (strchr(rest, '{'))
        return error_set(err, ERROR_CONFIG, "%.80s has more than one count", name);
    const int digits = brace[1] == '0' ? (int)strspn(brace + 1, "0123456789") : 1;
    for (unsigned long number = first; number <= last; number++)
        if (add_word(list,
                     pool_printf(list->pool, err, "%.*s%0*lu%s", (int)(brace - name), name, digits,
                                 number, rest + 1),
                     err) < 0)
            return -1;
    return 0;
}

int value_expand_name(const char *name, struct word_list *names, struct pool *pool,
                      struct error *err)
{
    *names = (struct word_list){0};
    struct growing_words list = {.words = names, .pool = pool};
    return add_counted(&list, name, err);
}

/* A comma too many, as at the end of a list, makes no item. */
static int split(const struct value *value, bool counts, struct word_list *words, struct error *err)
{
    *words = (struct word_list){0};
    struct growing_words list = {.words = words, .pool = value->pool};
    for (char *rest = value->text; *rest;) {
        char *item = cut_item(&rest, err);
        if (!item)
            return -1;
        if (!*item)
            continue;
        item = outline_unquote(item);
        if ((counts ? add_counted(&list, item, err) : add_word(&list, item, err)) < 0)
            return -1;
    }
    return 0;
}

int value_words(const struct value *value, void *field, struct error *err)
{
    return split(value, false, field, err);
}

int value_channels(const struct value *value, void *field, struct error *err)
{
    return split(value, true, field, err);
}

/* For items that never hold a comma, so that quotes around them all can only mean the list. */
static int split_plain(const struct value *value, struct word_list *words, struct error *err)
{
    if (name_equal(outline_unquote(value->text), "none"))
        value->text[0] = '\0';
    return split(value, false, words, err);
}

int value_flags(const struct value *value, void *field, struct error *err)
{
    struct word_list words;
    if (split_plain(value, &words, err) < 0)
        return -1;
    unsigned flags = 0;
    for (size_t i = 0; i < words.count; i++) {
        const int choice = value_find_choice(value->key, words.items[i], err);
        if (choice < 0)
            return -1;
        flags |= 1U << choice;
    }
    *(unsigned *)field = flags;
    return 0;
}

int value_numbers(const struct value *value, void *field, struct error *err)
{
    struct word_list words;
    if (split_plain(value, &words, err) < 0)
        return -1;
    double *items = pool_array(value->pool, words.count, sizeof *items, err);
    if (!items)
        return -1;
    for (size_t i = 0; i < words.count; i++)
        if (!number_parse(words.items[i], &items[i]))
            return error_set(err, ERROR_CONFIG, "expected numbers, such as -127, 85");
    *(struct number_list *)field = (struct number_list){items, words.count};
    return 0;
}

static int ascending(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left;
    const uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

int value_lags(const struct value *value, void *field, struct error *err)
{
    struct word_list words;
    if (split_plain(value, &words, err) < 0)
        return -1;
    struct lag_list *lags = field;
    *lags = (struct lag_list){0};
    for (size_t i = 0, capacity = 0; i < words.count; i++) {
        const char *text = words.items[i];
        unsigned long first;
        unsigned long last;
        if (!scan_range(&text, &first, &last) || *text || first > last)
            return error_set(err, ERROR_CONFIG, "expected steps back, such as 0, 5, 7 or 0-15");
        const size_t count = lags->count + (last - first + 1);
        if (count > MAX_ITEMS)
            return too_long(err);
        lags->items =
            pool_grow(value->pool, lags->items, &capacity, count, sizeof *lags->items, err);
        if (!lags->items)
            return -1;
        while (lags->count < count)
            lags->items[lags->count++] = (uint32_t)first++;
    }
    if (lags->count > 1)
        qsort(lags->items, lags->count, sizeof *lags->items, ascending);
    return 0;
}
