#include "config/sections.h"

static int blame_line(const char *origin, int line, struct error *err)
{
    if (err->code != ERROR_SYSTEM)
        err->code = ERROR_CONFIG;
    if (line == 0)
        return error_prefix(err, "--set");
    return error_prefix(err, "%s:%d", origin, line);
}

int section_blame(const struct outline_section *section, const char *key, struct error *err)
{
    const struct outline_entry *entry = key ? outline_find(section, key) : NULL;
    error_prefix(err, "[%.600s]", section->title);
    return entry ? blame_line(entry->origin, entry->line, err)
                 : blame_line(section->origin, section->line, err);
}

const char *section_signature(struct settings *settings, const struct outline_section *section,
                              struct error *err)
{
    const char *signature = section->name;
    for (size_t i = 0; signature && i < section->count; i++)
        signature = pool_printf(&settings->private->pool, err, "%s\n%s=%s", signature,
                                section->entries[i].key, section->entries[i].value);
    return signature;
}

static int check_name(const struct outline_section *section, const struct section_kind *kind,
                      struct error *err)
{
    if (kind->is_named && !*section->name)
        return error_set(err, ERROR_CONFIG, "it needs a name, as in [%s NAME]", kind->name);
    if (!kind->is_named && *section->name)
        return error_set(err, ERROR_CONFIG, "it takes no name; write [%s]", kind->name);
    return kind->is_named ? name_check(section->name, err) : 0;
}

int section_identify(const struct outline_section *section, struct error *err)
{
    struct nearest_name nearest = {.wanted = section->kind};
    for (int id = 0; id < SECTION_KINDS; id++) {
        const struct section_kind *kind = &section_kinds[id];
        if (name_equal(section->kind, kind->name))
            return check_name(section, kind, err) < 0 ? section_blame(section, NULL, err) : id;
        nearest_name_offer(&nearest, kind->name);
    }
    error_set(err, ERROR_CONFIG, "there is no section [%.80s]", section->kind);
    nearest_name_suggest(&nearest, err);
    text_append(err->message, sizeof err->message, "%s The sections are", nearest.best ? "" : ".");
    for (int id = 0; id < SECTION_KINDS; id++)
        text_append(err->message, sizeof err->message, "%s [%s%s]", id ? "," : "",
                    section_kinds[id].name, section_kinds[id].is_named ? " NAME" : "");
    return blame_line(section->origin, section->line, err);
}

static const struct key *find_key(const struct section_kind *kind, const char *name)
{
    for (size_t i = 0; i < kind->key_count; i++)
        if (name_equal(kind->keys[i].name, name))
            return &kind->keys[i];
    return NULL;
}

static int refuse_key(const struct outline_section *section, const struct section_kind *kind,
                      const char *name, struct error *err)
{
    for (const struct section_kind *other = section_kinds; other < section_kinds + SECTION_KINDS;
         other++)
        if (find_key(other, name))
            return error_set(err, ERROR_CONFIG, "[%s] has no key %s; that belongs in [%s%s]",
                             section->title, name, other->name, other->is_named ? " NAME" : "");

    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < kind->key_count; i++)
        nearest_name_offer(&nearest, kind->keys[i].name);
    error_set(err, ERROR_CONFIG, "[%s] has no key %.80s", section->title, name);
    for (size_t i = 0; !nearest.best && i < kind->key_count; i++) {
        const struct error so_far = *err;
        error_set(err, ERROR_CONFIG, "%s%s%s", so_far.message, i ? ", " : "; it has ",
                  kind->keys[i].name);
    }
    return nearest_name_suggest(&nearest, err);
}

static int parse_value(struct settings *settings, const struct key *key, const char *text,
                       void *fields, struct error *err)
{
    struct pool *pool = &settings->private->pool;
    const struct value value = {key, pool_printf(pool, err, "%s", text), settings->folder, pool};
    return value.text ? key->parse(&value, (char *)fields + key->offset, err) : -1;
}

int section_set_defaults(struct settings *settings, enum section_id id, void *fields,
                         struct error *err)
{
    const struct section_kind *kind = &section_kinds[id];
    for (const struct key *key = kind->keys; key < kind->keys + kind->key_count; key++)
        if (key->fallback && parse_value(settings, key, key->fallback, fields, err) < 0)
            return -1;
    return 0;
}

static int apply_entry(struct settings *settings, const struct outline_section *section,
                       const struct section_kind *kind, const struct outline_entry *entry,
                       void *fields, struct error *err)
{
    const struct key *key = find_key(kind, entry->key);
    if (!key)
        return refuse_key(section, kind, entry->key, err);
    if (entry->continued && !key->is_list)
        return error_set(err, ERROR_CONFIG,
                         "[%s] %s takes one value, but the indented line below adds to it",
                         section->title, key->name);
    if (parse_value(settings, key, entry->value, fields, err) < 0) {
        const struct error cause = *err;
        const char *shown = entry->length > 120 ? "wrong" : entry->value;
        return error_set(err, cause.code, "[%s] %s is %s; %s", section->title, key->name,
                         *shown ? shown : "empty", cause.message);
    }
    return 0;
}

int section_apply(struct settings *settings, const struct outline_section *section,
                  enum section_id id, void *fields, struct error *err)
{
    const struct section_kind *kind = &section_kinds[id];
    for (size_t i = 0; i < section->count; i++)
        if (apply_entry(settings, section, kind, &section->entries[i], fields, err) < 0)
            return blame_line(section->entries[i].origin, section->entries[i].line, err);
    return 0;
}
