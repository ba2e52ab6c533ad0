/* Values that are one item, then lists, then addresses. */
#include "config/values.h"
#include "model/monitor_config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <tanhd/graph.h>

#include "base/units.h"
#include "config/outline.h"
#include "config/settings.h"
#include "features/dataset.h"
#include "fleet/peer_model.h"

int value_text(const struct value *value, void *field, struct error *err)
{
    const char *text = outline_unquote(value->text);
    if (!*text)
        return error_set(err, ERROR_CONFIG, "give it a value, or remove the line");
    *(const char **)field = text;
    return 0;
}

/* It is one level of a topic. */
int value_box_name(const struct value *value, void *field, struct error *err)
{
    if (value_text(value, field, err))
        return -1;
    const char *name = *(const char **)field;
    if (peer_check_name(name, err) == 0 && !strpbrk(name, "/+#"))
        return 0;
    return error_set(err, ERROR_CONFIG,
                     "expected up to %d bytes without /, + or #, such as pump-12",
                     PEER_NAME_SIZE - 1);
}

/* Quotes stay, since they mark a name. The text is compiled once all channels are known. */
int value_formula(const struct value *value, void *field, struct error *err)
{
    if (!*value->text)
        return value_text(value, field, err);
    *(const char **)field = value->text;
    return 0;
}

int value_path(const struct value *value, void *field, struct error *err)
{
    const char **path = field;
    if (value_text(value, path, err) < 0)
        return -1;
    if (**path == '~')
        return error_set(err, ERROR_CONFIG, "~ is not expanded here; write the whole path");
    if (**path != '/')
        *path = pool_printf(value->pool, err, "%s/%s", value->folder, *path);
    return *path ? 0 : -1;
}

int value_zone(const struct value *value, void *field, struct error *err)
{
    if (value_text(value, field, err) < 0)
        return -1;
    struct zone *zone = zone_load(*(const char **)field, err);
    if (!zone)
        return -1;
    zone_free(zone);
    return 0;
}

static bool is_in_range(const struct key *key, double number)
{
    return key->max == 0 || (number >= key->min && number <= key->max);
}

int value_count(const struct value *value, void *field, struct error *err)
{
    double number;
    if (!number_parse(outline_unquote(value->text), &number) || number != floor(number) ||
        !is_in_range(value->key, number))
        return error_set(err, ERROR_CONFIG, "expected a whole number from %.0f to %.0f",
                         value->key->min, value->key->max);
    *(uint32_t *)field = (uint32_t)number;
    return 0;
}

int value_batch(const struct value *value, void *field, struct error *err)
{
    if (!name_equal(outline_unquote(value->text), "all"))
        return value_count(value, field, err);
    *(uint32_t *)field = UINT32_MAX;
    return 0;
}

int value_seed(const struct value *value, void *field, struct error *err)
{
    const char *text = outline_unquote(value->text);
    errno = 0;
    *(uint64_t *)field = strtoull(text, NULL, 10);
    if (errno || !*text || text[strspn(text, "0123456789")])
        return error_set(err, ERROR_CONFIG, "expected a whole number of 0 or more, within 64 bits");
    return 0;
}

int value_number(const struct value *value, void *field, struct error *err)
{
    double *number = field;
    if (!number_parse(outline_unquote(value->text), number))
        return error_set(err, ERROR_CONFIG, "expected a number such as 0.5 or 1e-3");
    if (!is_in_range(value->key, *number))
        return error_set(err, ERROR_CONFIG, "expected %g to %g", value->key->min, value->key->max);
    return 0;
}

int value_share(const struct value *value, void *field, struct error *err)
{
    char *text = outline_unquote(value->text);
    const size_t length = strlen(text);
    const bool is_percent = length > 0 && text[length - 1] == '%';
    if (is_percent)
        text[length - 1] = '\0';
    double number = 0;
    const bool is_number = number_parse(outline_trim(text), &number);
    if (!is_number || !is_in_range(value->key, is_percent ? number : number * 100))
        return error_set(err, ERROR_CONFIG, "expected %g%% to %g%%", value->key->min,
                         value->key->max);
    *(double *)field = is_percent ? number / 100 : number;
    return 0;
}

#define EXPECTED_DURATION                                                                          \
    "expected a duration with a unit, such as 250ms, 90s, 15m, 1h or 30d, of at most 100 years"

int value_duration(const struct value *value, void *field, struct error *err)
{
    int64_t *duration = field;
    if (duration_parse(outline_unquote(value->text), duration, err) < 0)
        return error_set(err, ERROR_CONFIG, EXPECTED_DURATION);
    if ((double)*duration >= value->key->min && is_in_range(value->key, (double)*duration))
        return 0;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    duration_format((int64_t)value->key->min, min);
    if (value->key->max == 0)
        return error_set(err, ERROR_CONFIG, "expected at least %s", min);
    return error_set(err, ERROR_CONFIG, "expected %s to %s", min,
                     duration_format((int64_t)value->key->max, max));
}

int value_duration_or_never(const struct value *value, void *field, struct error *err)
{
    if (name_equal(outline_unquote(value->text), "never")) {
        *(int64_t *)field = INT64_MAX;
        return 0;
    }
    if (value_duration(value, field, err) == 0)
        return 0;
    text_append(err->message, sizeof err->message, ", or never");
    return -1;
}

int horizon_parse(char *text, struct horizon_range *range, struct error *err)
{
    char *dash = *text ? strchr(text + 1, '-') : NULL;
    *range = (struct horizon_range){0};
    if (duration_parse(dash ? dash + 1 + strspn(dash + 1, " ") : text, &range->farthest, err))
        return error_set(err, ERROR_CONFIG, EXPECTED_DURATION ", or a range such as 1h-24h");
    if (!dash)
        return 0;
    do
        *dash = '\0';
    while (--dash > text && *dash == ' ');
    if (duration_parse(text, &range->nearest, err) || range->nearest == 0 ||
        range->nearest > range->farthest)
        return error_set(err, ERROR_CONFIG,
                         "expected the nearest and the farthest horizon, each with a unit and "
                         "above 0s, such as 1h-24h");
    if (range->nearest == range->farthest)
        range->nearest = 0;
    return 0;
}

int value_horizon(const struct value *value, void *field, struct error *err)
{
    return horizon_parse(outline_unquote(value->text), field, err);
}

int value_time_range(const struct value *value, void *field, struct error *err)
{
    struct time_range *range = field;
    char *from = pool_printf(value->pool, err, "%s", outline_unquote(value->text));
    if (!from)
        return -1;
    char *dots = strstr(from, "..");
    const char *to = dots ? dots + 2 + strspn(dots + 2, " ") : "";
    while (dots && dots > from && dots[-1] == ' ')
        dots--;
    if (dots)
        *dots = '\0';
    if (time_parse(from, &range->from, err) || time_parse(to, &range->to, err) ||
        range->from >= range->to)
        return error_set(err, ERROR_CONFIG,
                         "expected a time and a later one, such as 2026-03-01..2026-03-15 08:00");
    return 0;
}

/* A unit may go without its number, as in "h". */
int value_time_unit(const struct value *value, void *field, struct error *err)
{
    struct value whole = *value;
    if (isalpha((unsigned char)*value->text))
        whole.text = pool_printf(value->pool, err, "1%s", value->text);
    return whole.text ? value_duration(&whole, field, err) : -1;
}

int value_size(const struct value *value, void *field, struct error *err)
{
    int64_t *bytes = field;
    char min[UNITS_TEXT_SIZE];
    if (size_parse(outline_unquote(value->text), bytes, err) < 0 ||
        (double)*bytes < value->key->min)
        return error_set(err, ERROR_CONFIG,
                         "expected a size with a unit, such as 500MB or 2GiB, of at least %s",
                         size_format((int64_t)value->key->min, min));
    return 0;
}

int value_window(const struct value *value, void *field, struct error *err)
{
    struct window_size *size = field;
    *size = (struct window_size){.bytes = DATASET_MAX_BYTES};
    uint32_t rows = 0;
    if (value_count(value, &rows, err) == 0)
        size->rows = rows;
    else if (duration_parse(value->text, &size->span, err) < 0 || size->span == 0)
        return error_set(err, ERROR_CONFIG,
                         "expected a count of rows such as 20000, or a duration such as 30d");
    return 0;
}

/* The index of `word` among the key's choices, or -1 with a message that lists them. */
static int find_choice(const struct key *key, const char *word, struct error *err)
{
    char list[128] = "";
    for (size_t i = 0; i < key->choice_count; i++) {
        if (name_equal(word, key->choices[i]))
            return (int)i;
        const char *joint = i + 1 == key->choice_count ? " or " : ", ";
        text_append(list, sizeof list, "%s%s", i ? joint : "", key->choices[i]);
    }
    return error_set(err, ERROR_CONFIG, "expected %s", list);
}

int value_choice(const struct value *value, void *field, struct error *err)
{
    const int choice = find_choice(value->key, outline_unquote(value->text), err);
    if (choice < 0)
        return -1;
    memcpy(field, &choice, sizeof choice);
    return 0;
}

/* Values that are lists. */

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
        const int choice = find_choice(value->key, words.items[i], err);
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
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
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
            lags->items[lags->count++] = (int64_t)first++;
    }
    if (lags->count > 1)
        qsort(lags->items, lags->count, sizeof *lags->items, ascending);
    return 0;
}

/* The values that name a place on the network, or a Unix socket. */

#define MQTT_PORT 1883
#define MQTTS_PORT 8883

/* Reads "HOST", "HOST:PORT" or "[IPv6]:PORT", changing the text. No port leaves address->port. */
static bool split_port(char *text, struct address *address)
{
    const bool is_bracketed = *text == '[';
    char *end = text + strcspn(text, is_bracketed ? "]" : ":");
    const char *rest = end + (is_bracketed && *end);
    double port = address->port;
    if (*rest && (*rest != ':' || !number_parse(rest + 1, &port)))
        return false;
    *end = '\0';
    address->host = text + is_bracketed;
    const bool is_valid =
        port >= 1 && port <= 65535 && port == floor(port) && !strpbrk(address->host, "/ ");
    address->port = is_valid ? (int)port : 0;
    return is_valid;
}

int value_broker(const struct value *value, void *field, struct error *err)
{
    struct address *address = field;
    char *url = outline_unquote(value->text);
    address->text = pool_printf(value->pool, err, "%s", url);
    if (!address->text)
        return -1;
    if (strchr(url, '@'))
        return error_set(err, ERROR_CONFIG, "give the account as username and password_file");
    address->uses_tls = strncasecmp(url, "mqtts://", strlen("mqtts://")) == 0;
    address->port = address->uses_tls ? MQTTS_PORT : MQTT_PORT;
    if (*url && url[strlen(url) - 1] == '/')
        url[strlen(url) - 1] = '\0';
    if ((address->uses_tls || strncasecmp(url, "mqtt://", strlen("mqtt://")) == 0) &&
        strstr(url, "://") && split_port(strstr(url, "://") + strlen("://"), address) &&
        *address->host)
        return 0;
    return error_set(err, ERROR_CONFIG, "expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT]");
}

static bool is_ip_address(const char *host)
{
    struct in6_addr ignored;
    return inet_pton(AF_INET, host, &ignored) == 1 || inet_pton(AF_INET6, host, &ignored) == 1;
}

static char *skip_prefix(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

int value_listen(const struct value *value, void *field, struct error *err)
{
    struct address *address = field;
    char *text = skip_prefix(outline_unquote(value->text), "http://");
    struct value path = *value;
    path.text = skip_prefix(skip_prefix(text, "unix://"), "unix:");
    if (path.text != text || (!strchr(text, ':') && text[strspn(text, "0123456789.")])) {
        const int result = value_path(&path, &address->path, err);
        address->text = address->path;
        return result;
    }
    address->text = pool_printf(value->pool, err, "%s", text);
    if (!address->text)
        return -1;
    const bool is_split = split_port(text, address);
    if (is_split && (!*address->host || name_equal(address->host, "localhost")))
        address->host = *address->host ? "127.0.0.1" : "0.0.0.0";
    if (is_split && is_ip_address(address->host))
        return 0;
    return error_set(err, ERROR_CONFIG,
                     "expected an address and port such as 127.0.0.1:8086, or a socket's path");
}
