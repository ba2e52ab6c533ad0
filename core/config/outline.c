/* inih splits keys from values and follows continued lines. It is fed through a reader that does
 * what it would get wrong in silence: it cuts long lines and section names, does not report empty
 * sections, starts comments inside quotes, and takes an indented key for part of the value above.
 */
#include "config/outline.h"

#include <ini.h>
#include <string.h>

#include "base/names.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"

struct reader {
    struct outline *outline;
    struct pool *pool;
    const char *origin, *rest;
    size_t first_section; /* Of this file. */
    int line;
    bool continues; /* The present line belongs to the value above. */
    struct error *err;
    bool failed;
};

char *outline_trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text;
}

const char *outline_closing_quote(const char *text)
{
    if (*text != '"' && *text != '\'')
        return NULL;
    const char *quote = strchr(text + 1, *text);
    while (quote && quote[1] == *text) /* A doubled quote stands for one. */
        quote = strchr(quote + 2, *text);
    return quote;
}

char *outline_unquote(char *text)
{
    const char *end = outline_closing_quote(text);
    if (!end || end[1])
        return text;
    const char quote = *text;
    char *to = text;
    for (const char *from = text + 1; from < end; from += 1 + (*from == quote))
        *to++ = *from;
    *to = '\0';
    return text;
}

/* "Pump #1" is a name, and "topics = #" a wildcard. */
static bool starts_comment(const char *at, char last_mark)
{
    if (*at == ';')
        return true;
    return *at == '#' && (at[1] ? strchr(BLANKS "#", at[1]) != NULL : last_mark != '=');
}

static void cut_comment(char *line)
{
    char before = ' ';
    char last_mark = '\0'; /* The last character that was not blank. */
    for (char *at = line; *at; before = *at++) {
        const bool after_blank = before == ' ' || before == '\t';
        if ((!last_mark && *at == '#') || (after_blank && starts_comment(at, last_mark))) {
            *at = '\0';
            return;
        }
        const char *quote = after_blank || strchr("=:,", before) ? outline_closing_quote(at) : NULL;
        if (quote)
            at += quote - at;
        if (!strchr(BLANKS, *at))
            last_mark = *at;
    }
}

static int open_section(struct reader *reader, char *line)
{
    char *end = strrchr(line, ']');
    if (!end || (end[1] && end[1] != ';' && end[1] != '#'))
        return error_set(reader->err, ERROR_CONFIG,
                         "a section's line must end with ], as in [model nox]");
    *end = '\0';
    struct outline *outline = reader->outline;
    struct outline_section *sections =
        pool_grow(reader->pool, outline->sections, &outline->capacity, outline->count + 1,
                  sizeof *sections, reader->err);
    if (!sections)
        return -1;
    outline->sections = sections;
    const char *title = pool_printf(reader->pool, reader->err, "%s", outline_trim(line + 1));
    char *kind = title ? pool_printf(reader->pool, reader->err, "%s", title) : NULL;
    if (!kind)
        return -1;
    char *name = kind + strcspn(kind, BLANKS);
    if (*name)
        *name++ = '\0';
    sections[outline->count++] =
        (struct outline_section){.title = title,
                                 .kind = kind,
                                 .name = outline_unquote(outline_trim(name)),
                                 .origin = reader->origin,
                                 .line = reader->line};
    return 0;
}

static struct outline_section *present_section(const struct reader *reader)
{
    const struct outline *outline = reader->outline;
    return outline->count > reader->first_section ? &outline->sections[outline->count - 1] : NULL;
}

/* "step = 1h" and "step: 1h" do; channels such as "boiler.unit=a.flow" and "switch:0" do not,
 * and nor does the comparison "mode == idle". */
static bool looks_like_key(const char *text)
{
    const size_t length = strspn(text, KEY_LETTERS);
    const char *sign = text + length + strspn(text + length, BLANKS);
    return length > 0 &&
           ((*sign == '=' && sign[1] != '=') || (*sign == ':' && (!sign[1] || sign[1] == ' ')));
}

/* Rewrites the line so that inih sees only keys at its start, and only continuations indented. */
static int prepare_line(struct reader *reader, char *line)
{
    cut_comment(line);
    char *text = outline_trim(line);
    const struct outline_section *section = present_section(reader);
    const bool is_section = *text == '[' && (text == line || text[strlen(text) - 1] == ']');
    reader->continues =
        text > line && !is_section && section && section->count > 0 && !looks_like_key(text);
    if (is_section) {
        const int result = open_section(reader, text);
        *line = '\0';
        return result;
    }
    if (reader->continues || !*text)
        return 0;
    if (!strpbrk(text, "=:"))
        return error_set(reader->err, ERROR_CONFIG,
                         "\"%.80s\" is not KEY = VALUE; a list goes on only on indented lines",
                         text);
    memmove(line, text, strlen(text) + 1);
    return 0;
}

static int copy_line(struct reader *reader, char *line, size_t room)
{
    const char *start = reader->rest;
    const size_t length = strcspn(start, "\r\n");
    reader->rest += length;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    reader->line++;
    if (length > OUTLINE_MAX_LINE || length >= room)
        return error_set(reader->err, ERROR_CONFIG,
                         "the line is longer than the limit of 64 KiB; "
                         "continue a list on indented lines");
    if (!text_is_utf8(start, length))
        return error_set(reader->err, ERROR_CONFIG,
                         "this is not UTF-8 text; save the file as UTF-8");
    /* Text pasted from a web page has no-break spaces, which look like any other. */
    for (const char *from = start; from < start + length; from++) {
        const bool is_no_break = strncmp(from, "\xC2\xA0", 2) == 0;
        *line++ = (char)(is_no_break ? ' ' : *from);
        from += is_no_break;
    }
    *line = '\0';
    return 0;
}

static char *feed_line(char *line, int room, void *stream)
{
    struct reader *reader = stream;
    if (reader->failed || !*reader->rest)
        return NULL;
    reader->failed = copy_line(reader, line, (size_t)room) < 0 || prepare_line(reader, line) < 0;
    return reader->failed ? NULL : line;
}

static int extend_value(struct outline_entry *entry, const char *text, struct pool *pool,
                        struct error *err)
{
    const size_t length = strlen(text);
    char *value =
        pool_grow(pool, entry->value, &entry->capacity, entry->length + length + 2, 1, err);
    if (!value)
        return -1;
    entry->value = value;
    entry->continued = entry->length > 0;
    /* The lines of a list are its items, but those of a formula are one text. */
    if (entry->continued && (name_equal(entry->key, "formula") || name_equal(entry->key, "when")))
        value[entry->length++] = ' ';
    else if (entry->continued && value[entry->length - 1] != ',' && *text != ',')
        value[entry->length++] = ',';
    memcpy(value + entry->length, text, length + 1);
    entry->length += length;
    return 0;
}

static int add_entry(struct outline_section *section, const char *key, const char *value, int line,
                     struct pool *pool, struct error *err)
{
    struct outline_entry *entries = pool_grow(pool, section->entries, &section->capacity,
                                              section->count + 1, sizeof *entries, err);
    if (!entries)
        return -1;
    section->entries = entries;
    struct outline_entry *entry = &entries[section->count++];
    *entry = (struct outline_entry){
        .key = pool_printf(pool, err, "%s", key), .origin = section->origin, .line = line};
    return entry->key ? extend_value(entry, value, pool, err) : -1;
}

const struct outline_entry *outline_find(const struct outline_section *section, const char *key)
{
    for (size_t i = 0; i < section->count; i++)
        if (name_equal(section->entries[i].key, key))
            return &section->entries[i];
    return NULL;
}

static int take_pair(struct reader *reader, const char *key, const char *value)
{
    struct outline_section *section = present_section(reader);
    if (!section)
        return error_set(reader->err, ERROR_CONFIG,
                         "%s comes before any section, such as [daemon] or [model NAME]", key);
    if (reader->continues)
        return extend_value(&section->entries[section->count - 1], value, reader->pool,
                            reader->err);
    if (!*key)
        return error_set(reader->err, ERROR_CONFIG, "the line has a value but no key");
    const struct outline_entry *first = outline_find(section, key);
    if (first)
        return error_set(reader->err, ERROR_CONFIG, "[%s] has %s already, on line %d",
                         section->title, key, first->line);
    return add_entry(section, key, value, reader->line, reader->pool, reader->err);
}

static int on_pair(void *user, const char *cut_section, const char *key, const char *value)
{
    (void)cut_section;
    struct reader *reader = user;
    reader->failed = take_pair(reader, key, value) < 0;
    return !reader->failed;
}

int outline_read(struct outline *outline, const char *text, const char *origin, struct pool *pool,
                 struct error *err)
{

    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    struct reader reader = {.outline = outline,
                            .pool = pool,
                            .origin = origin,
                            .rest = text,
                            .first_section = outline->count,
                            .err = err};
    ini_max_line = OUTLINE_MAX_LINE + 3;
    ini_allow_inline_comments = false;
    const int bad_line = ini_parse_stream(feed_line, &reader, on_pair, &reader);
    if (reader.failed)
        return error_prefix(err, "%s:%d", origin, reader.line);
    if (bad_line != 0)
        return error_set(err, ERROR_CONFIG, "%s:%d: expected KEY = VALUE", origin, bad_line);
    return 0;
}

static void remove_entry(struct outline_section *section, const char *key)
{
    const struct outline_entry *old = outline_find(section, key);
    if (old)
        section->entries[old - section->entries] = section->entries[--section->count];
}

int outline_amend(struct outline_section *section, const struct outline_section *later,
                  struct pool *pool, struct error *err)
{
    struct outline_entry *entries =
        pool_grow(pool, section->entries, &section->capacity, section->count + later->count + 1,
                  sizeof *entries, err);
    if (!entries)
        return -1;
    section->entries = entries;
    for (size_t i = 0; i < later->count; i++) {
        remove_entry(section, later->entries[i].key);
        entries[section->count++] = later->entries[i];
    }
    return 0;
}

int outline_override(struct outline_section *section, const char *assignment, struct pool *pool,
                     struct error *err)
{
    char *key = pool_printf(pool, err, "%s", assignment);
    if (!key)
        return -1;
    char *sign = strchr(key, '=');
    if (!sign)
        return error_set(err, ERROR_CONFIG, "--set takes KEY=VALUE, not \"%s\"", assignment);
    *sign = '\0';
    remove_entry(section, key);
    return add_entry(section, outline_trim(key), outline_trim(sign + 1), 0, pool, err);
}
