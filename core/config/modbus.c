/* The [modbus] sections, and their lists of what to read and to write. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "base/units.h"
#include "config/sections.h"

#define MOST_READS 20000

/* One item of `read` or `write`: NAME TABLE ADDRESS [TYPE] [ORDER] [*FACTOR]. */
struct item {
    char *name;
    struct register_place place;
    double factor; /* 0 if none is given. */
};

int value_modbus_url(const struct value *value, void *field, struct error *err)
{
    return modbus_url_parse(outline_unquote(value->text), field, err);
}

/* Takes the last word off a trimmed text. Gives "" if only one is left. */
static const char *cut_last_word(char *text)
{
    char *word = text + strlen(text);
    while (word > text && !strchr(" \t", word[-1]))
        word--;
    if (word == text)
        return "";
    for (char *end = word; end > text && strchr(" \t", end[-1]);)
        *--end = '\0';
    return word;
}

static int check_place(const struct register_place *place, bool has_type, struct error *err)
{
    enum register_table table;
    uint32_t address;
    if (place->address > REGISTER_LAST_ADDRESS &&
        register_from_manual(place->address, &table, &address))
        return error_set(err, ERROR_CONFIG,
                         "give the address on the wire; a manual's %u usually means %s %u",
                         place->address, register_table_names[table], address);
    if (place->address + register_width(place) - 1 > REGISTER_LAST_ADDRESS)
        return error_set(err, ERROR_CONFIG, "the last address is %d", REGISTER_LAST_ADDRESS);
    if (register_table_has_bits(place->table) && has_type)
        return error_set(err, ERROR_CONFIG, "a coil or a discrete input takes no type");
    if (!register_table_has_bits(place->table) && !has_type)
        return error_set(err, ERROR_CONFIG,
                         "a register needs a type: int16, uint16, int32, uint32, int64, uint64, "
                         "float32, float64, or bit0 to bit15; \"tanhctl probe\" shows each");
    return 0;
}

/* It is read from its end, since a name may hold spaces. */
static int parse_item(char *text, enum register_order order, struct item *item, struct error *err)
{
    *item = (struct item){text, {.type = REGISTER_BIT, .order = order}, 0};
    struct register_place *place = &item->place;
    const char *word = cut_last_word(text);
    if (*word == '*') {
        if (!number_parse(word + 1, &item->factor) || item->factor == 0)
            return error_set(err, ERROR_CONFIG, "expected a factor such as *10");
        word = cut_last_word(text);
    }
    if (register_order_parse(word) >= 0) {
        place->order = register_order_parse(word);
        word = cut_last_word(text);
    }
    bool has_type = register_type_parse(word, place) == 0;
    if (has_type) {
        word = cut_last_word(text);
    } else if (*word && !register_address_parse(word, &place->address)) {
        word = cut_last_word(text); /* A type that we do not know, which check_place() explains. */
        has_type = strcasestr(text, " coil") || strcasestr(text, " discrete");
    }
    const int table = register_table_parse(cut_last_word(text));
    if (table < 0 || !register_address_parse(word, &place->address))
        return error_set(err, ERROR_CONFIG,
                         "expected a name, a table (coil, discrete, input or holding), an address "
                         "and a type, as in flow holding 100 float32, and a comma before the next");
    place->table = table;
    /* A missing comma would make one item of two, with a name that nobody wants. */
    for (int other = 0; other < REGISTER_TABLES; other++) {
        char pattern[32];
        snprintf(pattern, sizeof pattern, "* %s [0-9]* *", register_table_names[other]);
        if (fnmatch(pattern, text, FNM_CASEFOLD) == 0)
            return error_set(err, ERROR_CONFIG, "put a comma between two items");
    }
    return check_place(place, has_type, err);
}

static int by_place(const void *left, const void *right)
{
    const struct register_place *a = &((const struct modbus_read *)left)->place;
    const struct register_place *b = &((const struct modbus_read *)right)->place;
    if (a->table != b->table)
        return (int)a->table - (int)b->table;
    if (a->address != b->address)
        return (int)a->address - (int)b->address;
    return (int)register_width(a) - (int)register_width(b);
}

/* A counted name, such as t{1-8}, stands for so many values, one behind the other. */
static int add_reads(struct settings *settings, struct modbus_settings *device, size_t *capacity,
                     struct item *item, struct error *err)
{
    struct pool *pool = &settings->private->pool;
    struct word_list names;
    if (item->factor != 0)
        return error_set(err, ERROR_CONFIG, "to scale a reading, set scale under [channel %s]",
                         item->name);
    if (value_expand_name(item->name, &names, pool, err))
        return -1;
    if (device->read_count + names.count > MOST_READS)
        return error_set(err, ERROR_CONFIG, "a section may read at most %d values", MOST_READS);
    device->reads = pool_grow(pool, device->reads, capacity, device->read_count + names.count,
                              sizeof *device->reads, err);
    if (!device->reads)
        return -1;
    struct register_place place = item->place;
    const bool has_type = !register_table_has_bits(place.table);
    for (size_t i = 0; i < names.count; i++) {
        if (check_place(&place, has_type, err) ||
            settings_check_stored(settings, names.items[i], err))
            return -1;
        device->reads[device->read_count++] = (struct modbus_read){names.items[i], place};
        if (place.type == REGISTER_BIT && has_type && place.bit < 15) {
            place.bit++;
        } else {
            place.address += register_width(&place);
            place.bit = 0;
        }
    }
    return 0;
}

/* Compares what a user wrote with each name that can be written. */
struct name_search {
    struct modbus_write *write;
    struct nearest_name nearest;
    struct pool names;
    bool is_found;
};

static void offer(struct name_search *search, const struct modbus_write *meaning, const char *model,
                  const char *what, const char *suffix)
{
    struct error unused; /* Without memory, the name is just not found. */
    const char *name = pool_printf(&search->names, &unused, "%s.%s%s", model, what, suffix);
    if (!name || search->is_found)
        return;
    nearest_name_offer(&search->nearest, name);
    search->is_found = name_equal(name, search->write->name);
    search->write->quantity = meaning->quantity;
    search->write->model = meaning->model;
    search->write->target = meaning->target;
}

static void offer_model(struct name_search *search, const struct model_settings *model,
                        size_t index)
{
    struct modbus_write meaning = {.quantity = MODBUS_VALID, .model = index};
    offer(search, &meaning, model->name, "valid", "");
    if (model->spec->is_monitor) {
        meaning.quantity = MODBUS_SCORE;
        offer(search, &meaning, model->name, "score", "");
        meaning.quantity = MODBUS_ALARM;
        offer(search, &meaning, model->name, "alarm", "");
    }
    static const char *const suffixes[] = {
        [MODBUS_VALUE] = "", [MODBUS_LOW] = ".low", [MODBUS_HIGH] = ".high"};
    for (; meaning.target < model->spec->target_count; meaning.target++) {
        const struct channel_spec *target = &model->spec->targets[meaning.target];
        const enum modbus_quantity last = target->categories.count ? MODBUS_VALUE : MODBUS_HIGH;
        for (meaning.quantity = MODBUS_VALUE; meaning.quantity <= last; meaning.quantity++)
            offer(search, &meaning, model->name, target->name, suffixes[meaning.quantity]);
    }
}

static int find_quantity(const struct settings *settings, struct modbus_write *write,
                         struct error *err)
{
    write->quantity = MODBUS_HEARTBEAT;
    if (name_equal(write->name, "heartbeat"))
        return 0;
    struct name_search search = {write, .nearest.wanted = write->name};
    nearest_name_offer(&search.nearest, "heartbeat");
    for (size_t i = 0; !search.is_found && i < settings->model_count; i++)
        offer_model(&search, &settings->models[i], i);
    if (!search.is_found) {
        error_set(err, ERROR_CONFIG,
                  "expected MODEL.TARGET, MODEL.TARGET.low, MODEL.TARGET.high, MODEL.valid, "
                  "MONITOR.score, MONITOR.alarm, MONITOR.valid or heartbeat");
        nearest_name_suggest(&search.nearest, err);
    }
    pool_clear(&search.names);
    return search.is_found ? 0 : -1;
}

static bool overlap(const struct register_place *a, const struct register_place *b)
{
    if (a->table != b->table || a->address >= b->address + register_width(b) ||
        b->address >= a->address + register_width(a))
        return false;
    if (a->type != REGISTER_BIT || b->type != REGISTER_BIT)
        return true;
    uint16_t a_mask[REGISTER_WIDEST], b_mask[REGISTER_WIDEST];
    register_encode(a, 1, a_mask);
    register_encode(b, 1, b_mask);
    return *a_mask == *b_mask;
}

/* `device` is the last of the settings' own, so this sees its earlier items too. */
static int check_overlap(const struct settings *settings, const struct modbus_settings *device,
                         const struct register_place *place, struct error *err)
{
    for (const struct modbus_settings *other = settings->devices; other <= device; other++) {
        if (other->unit != device->unit || strcmp(other->url.line, device->url.line) != 0)
            continue;
        for (size_t i = 0; i < other->write_count; i++)
            if (overlap(place, &other->writes[i].place))
                return error_set(err, ERROR_CONFIG, "it would overwrite %s of [modbus %s]",
                                 other->writes[i].name, other->name);
    }
    return 0;
}

static int add_write(const struct settings *settings, struct modbus_settings *device,
                     const struct item *item, struct error *err)
{
    struct modbus_write write = {item->name, item->place,
                                 .factor = item->factor != 0 ? item->factor : 1};
    if (write.place.table != REGISTER_COIL && write.place.table != REGISTER_HOLDING)
        return error_set(err, ERROR_CONFIG, "only coils and holding registers can be written");
    if (find_quantity(settings, &write, err) || check_overlap(settings, device, &write.place, err))
        return -1;
    const bool is_number = write.quantity <= MODBUS_SCORE;
    const bool has_two_classes =
        write.quantity == MODBUS_VALUE &&
        settings->models[write.model].spec->targets[write.target].categories.count == 2;
    if (is_number && !has_two_classes && write.place.type == REGISTER_BIT)
        return error_set(err, ERROR_CONFIG, "a number does not fit in one bit");
    if (!is_number && item->factor != 0)
        return error_set(err, ERROR_CONFIG, "only a prediction or a score takes a factor");
    device->writes[device->write_count++] = write;
    return 0;
}

static int add_items(struct settings *settings, struct modbus_settings *device,
                     const struct modbus_fields *fields, bool writes, struct error *err)
{
    const struct word_list *list = writes ? &fields->writes : &fields->reads;
    size_t capacity = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct item item;
        char *text = pool_printf(&settings->private->pool, err, "%s", list->items[i]);
        if (!text || parse_item(outline_trim(text), fields->order, &item, err) ||
            (writes ? add_write(settings, device, &item, err)
                    : add_reads(settings, device, &capacity, &item, err)))
            return error_prefix(err, "%s \"%.200s\"", writes ? "write" : "read", list->items[i]);
    }
    return 0;
}

/* Two values in one channel would replace each other, without a word. */
static int check_channels(const struct settings *settings, struct error *err)
{
    struct name_map seen = {0};
    int result = 0;
    for (size_t d = 0; d < settings->device_count; d++) {
        struct modbus_settings *device = &settings->devices[d];
        for (size_t i = 0; result == 0 && i < device->read_count; i++) {
            const char *channel = device->reads[i].channel;
            const struct modbus_settings *first = name_map_get(&seen, channel);
            if (first)
                result = error_set(err, ERROR_CONFIG, "[modbus %s] reads the channel %s already",
                                   first->name, channel);
            else
                result = name_map_put(&seen, channel, device, err);
        }
    }
    name_map_clear(&seen, NULL);
    return result;
}

/* Returns the key at fault through *key. */
static int check_device(const struct settings *settings, const struct modbus_fields *fields,
                        const char **key, struct error *err)
{
    const struct modbus_settings *device = &fields->device;
    if (!TANHD_HAS_MODBUS)
        return library_refuse("Modbus", "libmodbus-dev", err);
    if (settings->device_count == SETTINGS_MAX_DEVICES)
        return error_set(err, ERROR_CONFIG, "the limit is %d [modbus] sections",
                         SETTINGS_MAX_DEVICES);
    if (!*device->url.line)
        return error_set(err, ERROR_CONFIG, "it needs a url, such as tcp://192.0.2.10");
    if (fields->reads.count + fields->writes.count == 0)
        return error_set(err, ERROR_CONFIG,
                         "it needs read or write, as in read = flow holding 100 float32");
    for (size_t i = 0; i < settings->device_count; i++) {
        const struct modbus_settings *other = &settings->devices[i];
        if (name_equal(other->name, device->name))
            return error_set(err, ERROR_CONFIG, "there is a section of that name already");
        if (strcmp(other->url.line, device->url.line) == 0 &&
            !modbus_url_equal(&other->url, &device->url)) {
            *key = "url";
            return error_set(err, ERROR_CONFIG,
                             "[modbus %s] has the same port with another baud, parity or stop",
                             other->name);
        }
    }
    *key = "unit";
    return modbus_url_check_unit(&device->url, device->unit, err);
}

int devices_add(struct settings *settings, const struct outline_section *section, struct error *err)
{
    struct modbus_fields fields = {.device.name = section->name};
    const char *key = NULL;
    if (section_set_defaults(settings, SECTION_MODBUS, &fields, err) ||
        section_apply(settings, section, SECTION_MODBUS, &fields, err))
        return -1;
    if (check_device(settings, &fields, &key, err))
        return section_blame(section, key, err);

    struct modbus_settings *device = &settings->devices[settings->device_count++];
    *device = fields.device;
    device->signature = section_signature(settings, section, err);
    device->writes =
        pool_array(&settings->private->pool, fields.writes.count, sizeof *device->writes, err);
    if (!device->signature || !device->writes)
        return -1;
    if (add_items(settings, device, &fields, false, err) || check_channels(settings, err))
        return section_blame(section, "read", err);
    if (add_items(settings, device, &fields, true, err))
        return section_blame(section, "write", err);
    if (device->read_count > 0)
        qsort(device->reads, device->read_count, sizeof *device->reads, by_place);
    return 0;
}
