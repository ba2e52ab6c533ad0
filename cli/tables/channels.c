#include "tables/channels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/names.h"

/* Of a long table. More is a sign that the column of names holds something else. */
#define MOST_CHANNELS 50000

static int check_name(const char *name, uint64_t line, struct error *err)
{
    if (!text_is_utf8(name, strnlen(name, NAME_SIZE)) && strlen(name) <= NAME_MAX_BYTES)
        return line_error(err, line, "the name is not UTF-8 text; " TEXT_ENCODING_REMEDY);
    return name_check(name, err) < 0 ? error_prefix(err, "line %" PRIu64, line) : 0;
}

/* `source` is NULL in a wide table. */
static char *make_name(const struct channels *channels, const char *source, size_t column)
{
    const char *header = channels->layout->names[column];
    const struct roles *roles = channels->roles;
    char *name;
    if (!source)
        return strdup(header);
    if (roles->value_count == 1 && roles->columns[column].role == ROLE_VALUE)
        return strdup(source);
    return asprintf(&name, "%s.%s", source, header) < 0 ? NULL : name;
}

static int add_channel(struct channels *channels, const char *source, size_t column, uint64_t line,
                       struct error *err)
{
    struct column *items =
        array_grow(channels->items, &channels->capacity, channels->count + 1, sizeof *items);
    if (items)
        channels->items = items;
    char *name = items ? make_name(channels, source, column) : NULL;
    if (!name)
        return error_no_memory(err);
    struct column *channel = &items[channels->count++];
    *channel = (struct column){name, .is_use_guessed = channels->options->guesses_categories};
    if (check_name(name, line, err) < 0)
        return -1;
    if (table_options_is_category(channels->options, name))
        channel->use = COLUMN_CATEGORIES;
    else if (channels->roles->columns[column].role == ROLE_VALUE)
        channel->use = COLUMN_NUMBERS;
    if (name_map_get(&channels->taken_names, name))
        return line_error(err, line, "two sources would share the channel %s; rename one", name);
    return name_map_put(&channels->taken_names, name, name, err);
}

static struct source *add_source(struct channels *channels, const char *name, uint64_t line,
                                 struct error *err)
{
    if (channels->count >= MOST_CHANNELS) {
        line_error(err, line,
                   "the table has over %d channels; choose other columns with --name or --value",
                   MOST_CHANNELS);
        return NULL;
    }
    struct source *source = calloc_or_error(1, sizeof *source, err);
    if (!source)
        return NULL;
    *source = (struct source){.first_channel = channels->count, .next = channels->sources};
    channels->sources = source;
    for (size_t i = 0; i < channels->column_count; i++)
        if (add_channel(channels, name, channels->columns[i], line, err) < 0)
            return NULL;
    return name && name_map_put(&channels->by_name, name, source, err) < 0 ? NULL : source;
}

int channels_start(struct channels *channels, const struct roles *roles,
                   const struct layout *layout, const struct table_options *options,
                   struct error *err)
{
    *channels = (struct channels){roles, layout, options,
                                  .columns = calloc_or_error(layout->width, sizeof(size_t), err)};
    if (!channels->columns)
        return -1;
    for (size_t i = 0; i < layout->width; i++)
        if (roles->columns[i].role == ROLE_VALUE || roles->columns[i].role == ROLE_TEXT)
            channels->columns[channels->column_count++] = i;
    return roles->name_count > 0 || add_source(channels, NULL, layout->first_line, err) ? 0 : -1;
}

void channels_free(struct channels *channels)
{
    for (struct source *next; channels->sources; channels->sources = next) {
        next = channels->sources->next;
        free(channels->sources);
    }
    for (size_t i = 0; i < channels->count; i++)
        free((char *)channels->items[i].name);
    free(channels->items);
    free(channels->columns);
    name_map_clear(&channels->by_name, NULL);
    name_map_clear(&channels->taken_names, NULL);
}

struct source *channels_find_source(struct channels *channels, const struct record *row,
                                    bool may_add, struct error *err)
{
    const struct roles *roles = channels->roles;
    if (roles->name_count == 0)
        return channels->sources;
    /* One that is cut short here is still too long, and is refused. */
    char name[NAME_SIZE + 1];
    size_t length = 0;
    for (size_t i = 0; i < roles->name_count; i++) {
        const char *part = field_unguarded(row->fields[roles->names[i]].text);
        if (*part && length > 0 && length < NAME_SIZE)
            name[length++] = '.';
        while (*part && length < NAME_SIZE)
            name[length++] = *part++;
    }
    name[length] = '\0';
    struct source *source = length < NAME_SIZE ? name_map_get(&channels->by_name, name) : NULL;
    if (source)
        return source;
    if (length == 0)
        line_error(err, row->line, "%s is empty; give the row a name or remove it",
                   channels->layout->names[roles->names[0]]);
    else if (!may_add)
        line_error(err, row->line, "the file has changed since it was checked");
    else if (check_name(name, row->line, err) == 0)
        return add_source(channels, name, row->line, err);
    return NULL;
}

void channels_rewind(struct channels *channels)
{
    for (struct source *source = channels->sources; source; source = source->next)
        source->pass = (struct time_pass){0};
}
