/* tanhctl probe: reads one place of a Modbus device, and shows each way to decode it. It also reads
 * the places that a manual may have meant by the same number. It never writes. */
#include <stdio.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "protocol/message.h"
#include "protocol/modbus_link.h"
#include "protocol/system_clock.h"

#define LINE_SIZE 160

struct probe {
    struct modbus_link *link;
    struct modbus_peer peer;
    enum register_table table;
    uint32_t address;
};

static json_t *decode_all(const uint16_t *words, uint32_t count)
{
    json_t *types = json_object();
    struct register_place place = {.table = REGISTER_HOLDING};
    for (place.type = 0; place.type < REGISTER_BIT; place.type++) {
        if (register_width(&place) > count)
            continue;
        json_t *orders = json_object();
        for (place.order = 0; place.order < REGISTER_ORDERS; place.order++)
            json_object_set_new(orders, register_order_names[place.order],
                                message_number(register_decode(&place, words)));
        json_object_set_new(types, register_type_names[place.type], orders);
    }
    return types;
}

static enum modbus_outcome read_in_step(const struct probe *probe, enum register_table table,
                                        uint32_t address, uint32_t count, uint16_t *words,
                                        struct error *err)
{
    for (int tries = 0; tries < MODBUS_MOST_TRIES; tries++) {
        const enum modbus_outcome outcome =
            modbus_link_read(probe->link, &probe->peer, table, address, count, words, err);
        /* Also after a timeout, so that a daemon which shares the port gets no late reply. */
        system_clock_sleep(modbus_link_delay(probe->link, probe->peer.unit));
        if (outcome != MODBUS_TOO_SOON)
            return outcome;
    }
    return MODBUS_SILENT;
}

/* Returns a new object with what is at the place, or with the device's refusal as "error". NULL if
 * the device is silent. Fewer registers may be had where four are refused. */
static json_t *read_place(const struct probe *probe, enum register_table table, uint32_t address,
                          struct error *err)
{
    uint16_t words[REGISTER_WIDEST];
    uint32_t count = register_table_has_bits(table) ? 1 : REGISTER_WIDEST;
    enum modbus_outcome outcome = MODBUS_BAD_RANGE;
    error_set(err, ERROR_BAD_REQUEST, "the last address is %d", REGISTER_LAST_ADDRESS);
    for (; count > 0; count /= 2) {
        if (address + count - 1 <= REGISTER_LAST_ADDRESS)
            outcome = read_in_step(probe, table, address, count, words, err);
        if (outcome != MODBUS_BAD_RANGE)
            break;
    }
    if (outcome == MODBUS_SILENT)
        return NULL;
    json_t *found =
        json_pack("{ss si}", "table", register_table_names[table], "address", (int)address);
    if (outcome != MODBUS_DONE) {
        json_object_set_new(found, "error", message_error(err));
    } else if (register_table_has_bits(table)) {
        json_object_set_new(found, "value", json_integer(*words));
    } else {
        json_t *registers = json_array();
        for (uint32_t i = 0; i < count; i++)
            json_array_append_new(registers, json_integer(words[i]));
        json_object_set_new(found, "registers", registers);
        json_object_set_new(found, "values", decode_all(words, count));
    }
    if (!found)
        error_no_memory(err);
    return found;
}

static void add_other(json_t *others, const struct probe *probe, enum register_table table,
                      uint32_t address, const char *reason)
{
    struct error err;
    json_t *found = read_place(probe, table, address, &err);
    if (!found)
        found = json_pack("{ss si so}", "table", register_table_names[table], "address",
                          (int)address, "error", message_error(&err));
    json_object_set_new(found, "reason", json_string(reason));
    json_array_append_new(others, found);
}

static json_t *read_others(const struct probe *probe)
{
    json_t *others = json_array();
    enum register_table table;
    uint32_t address;
    if (register_from_manual(probe->address, &table, &address))
        add_other(others, probe, table, address,
                  "If the manual numbers its tables from 10001, 30001 and 40001");
    if (probe->address > 0 && probe->address <= REGISTER_LAST_ADDRESS + 1)
        add_other(others, probe, probe->table, probe->address - 1, "If the manual counts from 1");
    return others;
}

static void show_decodings(const json_t *values)
{
    ctl_say("  %-8s%21s%21s%21s%21s", "", register_order_names[0], register_order_names[1],
            register_order_names[2], register_order_names[3]);
    for (enum register_type type = 0; type < REGISTER_BIT; type++) {
        const json_t *orders = json_object_get(values, register_type_names[type]);
        const bool is_float = type == REGISTER_FLOAT32 || type == REGISTER_FLOAT64;
        char line[LINE_SIZE] = "";
        for (enum register_order order = 0; orders && order < REGISTER_ORDERS; order++) {
            const json_t *value = json_object_get(orders, register_order_names[order]);
            if (json_is_number(value))
                text_append(line, sizeof line, is_float ? "%21.7g" : "%21.14g",
                            json_number_value(value));
            else
                text_append(line, sizeof line, "%21s", "not a number");
        }
        if (orders)
            ctl_say("  %-8s%s", register_type_names[type], line);
    }
}

static void show_place(const json_t *place, const char *lead)
{
    const json_t *registers = json_object_get(place, "registers");
    const json_t *error = json_object_get(place, "error");
    char found[LINE_SIZE] = "", bits[LINE_SIZE] = "";
    for (size_t i = 0; i < json_array_size(registers); i++)
        text_append(found, sizeof found, "%s%04llx", i ? " " : "",
                    (long long)json_integer_value(json_array_get(registers, i)));
    if (!registers)
        snprintf(found, sizeof found, "%lld", field_integer(place, "value"));
    ctl_say("%s%s%s %lld: %s", lead, *lead ? ", it means " : "", field_text(place, "table"),
            field_integer(place, "address"), error ? field_text(error, "message") : found);
    if (!registers)
        return;
    show_decodings(json_object_get(place, "values"));
    for (int bit = 0; bit < 16; bit++)
        if (json_integer_value(json_array_get(registers, 0)) >> bit & 1)
            text_append(bits, sizeof bits, " bit%d", bit);
    ctl_say("  set:    %s", *bits ? bits : " no bit");
}

static void show_probe(json_t *result)
{
    const json_t *others = json_object_get(result, "others");
    show_place(result, "");
    for (size_t i = 0; i < json_array_size(others); i++) {
        putchar('\n');
        show_place(json_array_get(others, i), field_text(json_array_get(others, i), "reason"));
    }
}

static int read_arguments(const struct ctl *ctl, int argc, char **argv, struct probe *probe)
{
    static const struct option options[] = {
        {"unit", required_argument, NULL, 'u'}, {"timeout", required_argument, NULL, 't'}, {0}};
    struct modbus_peer *peer = &probe->peer;
    struct error err;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return ctl_bad_option(ctl);
        if (option == 'u' && !register_address_parse(optarg, &peer->unit))
            return ctl_usage(ctl, "--unit takes a whole number");
        if (option == 't' && (duration_parse(optarg, &peer->timeout, &err) ||
                              peer->timeout < MILLISECOND || peer->timeout > MINUTE))
            return ctl_usage(ctl, "--timeout takes a duration from 1ms to 1m");
    }
    if (argc - optind != 3)
        return ctl_usage(ctl, "give a URL, a table and an address; put a URL with & in quotes");
    if (modbus_url_parse(argv[optind], &peer->url, &err) ||
        modbus_url_check_unit(&peer->url, peer->unit, &err))
        return ctl_usage(ctl, "%s", err.message);
    const int table = register_table_parse(argv[optind + 1]);
    if (table < 0)
        return ctl_usage(ctl, "the table is coil, discrete, input or holding");
    probe->table = table;
    if (!register_address_parse(argv[optind + 2], &probe->address))
        return ctl_usage(ctl, "the address is a number such as 100 or 0x64");
    return EXIT_DONE;
}

static int run_probe(const struct ctl *ctl, int argc, char **argv)
{
    struct probe probe = {.peer = {.unit = 1, .timeout = SECOND}};
    if (read_arguments(ctl, argc, argv, &probe))
        return EXIT_USAGE;
    struct error err;
    probe.link = modbus_link_create(&err);
    json_t *result = probe.link ? read_place(&probe, probe.table, probe.address, &err) : NULL;
    if (result)
        json_object_set_new(result, "others", read_others(&probe));
    modbus_link_close(probe.link);
    if (!result)
        return ctl_fail(ctl, &err);
    const bool is_read = !json_object_get(result, "error");
    json_object_set_new(result, "ok", json_boolean(is_read));
    const int status = remote_show(ctl, result, show_probe);
    return is_read ? status : EXIT_FAILED;
}

const struct command probe_command = {
    .name = "probe",
    .arguments = "URL TABLE ADDRESS [--unit N] [--timeout D]",
    .summary = "Read one place of a Modbus device, and show each way to decode it",
    .help = "  --unit N     the device's number on its line (default 1)\n"
            "  --timeout D  how long to wait for a reply (default 1s)\n"
            "\n"
            "The table is coil, discrete, input or holding. The address is the one on the wire,\n"
            "which counts from 0. What a manual may have meant by that number is shown too.\n"
            "Nothing is written.\n"
            "\n"
            "  tanhctl probe tcp://192.0.2.10 holding 100\n"
            "  tanhctl probe 'rtu:///dev/ttyUSB0?baud=9600&parity=even' input 7 --unit 3\n",
    .run = run_probe,
};
