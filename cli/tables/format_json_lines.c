/* JSON lines: an object on each line. Its keys are the columns, and nested keys are joined with
 * dots. A list of objects gives a row for each, with the fields that stand beside the list. */
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/names.h"
#include "tables/format.h"

#define MOST_DEPTH 16

struct reader {
    struct passed_over *passed;
    struct row_spool *rows;
    uint64_t line;
};

/* An object, and the one whose list it is in. */
struct scope {
    json_t *object;
    const struct scope *outer;
    size_t depth;
};

/* The lines of a document that is spread over many are claimed too, to say how to convert it. */
static bool claims(const char *line)
{
    if (*line == '[')
        line += 1 + strspn(line + 1, " ");
    if (*line == '"') {
        const char *close = strchr(line + 1, '"');
        return close && close[1] == ':';
    }
    if (*line == '{')
        line += 1 + strspn(line + 1, " ");
    else if (*line)
        return false;
    return *line == '"' || !*line;
}

static bool is_list_of_objects(const json_t *value)
{
    return json_is_object(json_array_get(value, 0));
}

static void put_scalar(struct row_spool *rows, const char *name, const json_t *value)
{
    char text[32];
    if (json_is_string(value)) {
        row_spool_put(rows, name, json_string_value(value));
    } else if (json_is_integer(value)) {
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        row_spool_put(rows, name, text);
    } else if (json_is_real(value)) {
        row_spool_put_number(rows, name, json_real_value(value));
    } else {
        row_spool_put(rows, name, json_is_null(value) ? "null" : json_is_true(value) ? "1" : "0");
    }
}

/* A name that is cut short here is still too long, and the spool refuses it. That also bounds the
 * recursion, since each level makes the name longer. */
static void put_fields(struct row_spool *rows, const char *name, json_t *value)
{
    char inner[NAME_SIZE + 1];
    if ((!json_is_object(value) && !json_is_array(value)) || strlen(name) > NAME_MAX_BYTES) {
        put_scalar(rows, name, value);
        return;
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        snprintf(inner, sizeof inner, "%s%s%s", name, *name ? "." : "", *key ? key : "_");
        put_fields(rows, inner, json_object_iter_value(at));
    }
    for (size_t i = 0; !is_list_of_objects(value) && i < json_array_size(value); i++) {
        snprintf(inner, sizeof inner, "%s.%zu", name, i);
        put_fields(rows, inner, json_array_get(value, i));
    }
}

/* The inner object comes last, so that its fields replace those of the same name. */
static void put_scope(struct row_spool *rows, const struct scope *scope)
{
    if (scope->outer)
        put_scope(rows, scope->outer);
    put_fields(rows, "", scope->object);
}

static int add_rows(const struct reader *reader, const struct scope *scope, struct error *err);

/* Adds the rows of each list of objects within `value`. Returns whether there was one, or -1. */
static int add_lists(const struct reader *reader, const struct scope *scope, json_t *value,
                     size_t depth, struct error *err)
{
    if (depth > MOST_DEPTH)
        return line_error(err, reader->line, "it is nested more than %d deep", MOST_DEPTH);
    int found = is_list_of_objects(value);
    for (size_t i = 0; found && i < json_array_size(value); i++)
        if (add_rows(reader, &(struct scope){json_array_get(value, i), scope, depth}, err) < 0)
            return -1;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const int inner = add_lists(reader, scope, json_object_iter_value(at), depth + 1, err);
        if (inner < 0)
            return -1;
        found |= inner;
    }
    return found;
}

static int add_rows(const struct reader *reader, const struct scope *scope, struct error *err)
{
    if (!json_is_object(scope->object))
        return line_error(err, reader->line, "expected an object, such as {\"time\": ...}");
    const int found = add_lists(reader, scope, scope->object, scope->depth, err);
    if (found == 0) {
        row_spool_start(reader->rows, reader->line);
        put_scope(reader->rows, scope);
    }
    return found < 0 ? -1 : 0;
}

/* Python writes NaN and Infinity, which JSON lacks. Returns the line with null for them, which the
 * caller frees, or NULL without memory. */
static char *replace_non_numbers(const char *text)
{
    static const char *const words[] = {"NaN", "nan", "Infinity", "-Infinity", NULL};
    char *copy = malloc(2 * strlen(text) + 1);
    char *end = copy;
    for (bool is_quoted = false; copy && *text;) {
        const char *const *word = words;
        while (!is_quoted && *word && strncmp(text, *word, strlen(*word)) != 0)
            word++;
        if (!is_quoted && *word) {
            end = stpcpy(end, "null");
            text += strlen(*word);
            continue;
        }
        is_quoted ^= *text == '"';
        if (*text == '\\' && text[1])
            *end++ = *text++;
        *end++ = *text++;
    }
    if (copy)
        *end = '\0';
    return copy;
}

/* The line may be one of a list that has an item on each line, with a comma after it. */
static json_t *parse(const char *text, json_error_t *cause)
{
    json_t *json = json_loads(text, JSON_DISABLE_EOF_CHECK, cause);
    const char *rest = json ? text + cause->position : "";
    if (rest[strspn(rest, " \t,]")] == '\0')
        return json;
    json_decref(json);
    snprintf(cause->text, sizeof cause->text, "more follows the object");
    return NULL;
}

static int read_line(void *context, const struct line *line, struct error *err)
{
    struct reader *reader = context;
    const char *text = line->text;
    reader->line = line->number;
    if (*text == '#' || !strpbrk(text, "{}\"")) {
        if (text[strspn(text, "[] \t")])
            line_count_add(&reader->passed->notes, line->number);
        return 0;
    }
    json_error_t cause;
    json_t *json = parse(text, &cause);
    if (!json) {
        char *mended = replace_non_numbers(text + (*text == '[' && !strchr(text, ']')));
        if (!mended)
            return error_no_memory(err);
        json = parse(mended, &cause);
        free(mended);
    }
    if (!json && line->may_be_cut && *text == '{') {
        line_count_add(&reader->passed->half_written, line->number);
        return 0;
    }
    if (!json)
        return line_error(err, line->number,
                          "%s; each line must be a whole object, as jq -c '.[]' FILE writes them",
                          cause.text);
    int result = json_is_array(json) ? 0 : add_rows(reader, &(struct scope){.object = json}, err);
    for (size_t i = 0; result == 0 && i < json_array_size(json); i++)
        result = add_rows(reader, &(struct scope){.object = json_array_get(json, i)}, err);
    json_decref(json);
    return result;
}

static int read_file(const struct line_source *source, const struct table_options *options,
                     struct row_spool *rows, struct error *err)
{
    (void)options;
    return text_lines_walk(source, read_line, &(struct reader){source->passed, rows, 0}, err);
}

const struct format json_lines_format = {.name = "JSON lines", .claims = claims, .read = read_file};
