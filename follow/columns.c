#include "follow/columns.h"

#include <stdlib.h>
#include <string.h>

#include "base/name_map.h"
#include "base/names.h"

/* Maps each name to its place in the array. Of two that match, the later one stays. */
static int index_names(struct name_map *index, const struct columns *columns, struct error *err)
{
    for (size_t i = 0; i < columns->count; i++)
        if (name_map_put(index, columns->names[i], &columns->names[i], err))
            return -1;
    return 0;
}

static int check_distinct(const struct columns *columns, const char *kind, struct error *err)
{
    struct name_map index = {0};
    int result = index_names(&index, columns, err);
    for (size_t i = 0; result == 0 && i < columns->count; i++)
        if (name_map_get(&index, columns->names[i]) != &columns->names[i])
            result = error_set(err, ERROR_BAD_REQUEST, "the %s \"%s\" is named twice", kind,
                               columns->names[i]);
    name_map_clear(&index, NULL);
    return result;
}

int columns_copy(struct columns *columns, const char *kind, const char *const *names, size_t count,
                 struct error *err)
{
    if (!names || count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "name at least one %s", kind);
    columns->names = calloc(count, sizeof *columns->names);
    if (!columns->names)
        return error_no_memory(err);
    columns->count = count;
    for (size_t i = 0; i < count; i++) {
        const char *name = names[i] ? names[i] : "";
        if (name_check(name, err))
            return error_prefix(err, "%s %zu", kind, i);
        columns->names[i] = strdup(name);
        if (!columns->names[i])
            return error_no_memory(err);
    }
    return check_distinct(columns, kind, err);
}

void columns_free(struct columns *columns)
{
    for (size_t i = 0; i < columns->count; i++)
        free(columns->names[i]);
    free(columns->names);
}

static int complain(const char *complaint, const char *name, const struct columns *among,
                    struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < among->count; i++)
        nearest_name_offer(&nearest, among->names[i]);
    if (!nearest.best)
        return error_set(err, ERROR_BAD_REQUEST, "%s \"%s\"", complaint, name);
    return error_set(err, ERROR_BAD_REQUEST, "%s \"%s\"; the nearest is \"%s\"", complaint, name,
                     nearest.best);
}

size_t *columns_locate(const struct columns *wanted, const struct columns *among,
                       const char *complaint, struct error *err)
{
    size_t *places = calloc_or_error(wanted->count, sizeof *places, err);
    if (!places)
        return NULL;
    struct name_map index = {0};
    int result = index_names(&index, among, err);
    for (size_t i = 0; result == 0 && i < wanted->count; i++) {
        char **found = name_map_get(&index, wanted->names[i]);
        if (found)
            places[i] = (size_t)(found - among->names);
        else
            result = complain(complaint, wanted->names[i], among, err);
    }
    name_map_clear(&index, NULL);
    if (result == 0)
        return places;
    free(places);
    return NULL;
}
