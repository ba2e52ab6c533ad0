#include "commands/arguments.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "protocol/message.h"
#include "protocol/system_clock.h"
#include <time.h>

int args_expect(const struct ctl *ctl, int argc, char **argv, int least, int most)
{
    static const struct option none[] = {{0}};
    if (getopt_long(argc, argv, "", none, NULL) != -1)
        return ctl_bad_option(ctl);
    if (argc - optind < least)
        return ctl_usage(ctl, "an argument is missing");
    if (argc - optind > most)
        return ctl_usage(ctl, "unexpected argument \"%s\"", argv[optind + most]);
    return EXIT_DONE;
}

int args_number(const struct ctl *ctl, const char *thing, const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || *end || *number < 1)
        return ctl_usage(ctl, "\"%s\" is not the number of any %s; \"tanhctl %ss\" lists them",
                         text, thing, thing);
    return EXIT_DONE;
}

int args_time(const struct ctl *ctl, const char *option, const char *text, int64_t *time)
{
    struct error err;
    double seconds;
    const int result = number_parse(text, &seconds)
                           ? time_from_seconds(seconds, time, &err)
                           : time_parse_relative(text, system_clock_wall(), time, &err);
    return result ? ctl_usage(ctl, "--%s: %s", option, err.message) : EXIT_DONE;
}

/* NULL for a word that is not UTF-8. */
static json_t *parse_value(const char *text)
{
    static const char *const gaps[] = {"null", "NaN", "NA"};
    double number;
    if (number_parse(text, &number))
        return json_real(number);
    for (size_t i = 0; i < ARRAY_LENGTH(gaps); i++) {
        if (strcasecmp(text, gaps[i]) == 0)
            return json_null();
    }
    return json_string(text);
}

static int add_value(json_t *values, const char *argument, struct error *err)
{
    const char *equals = strrchr(argument, '='); /* A name may hold one too. */
    if (!equals || equals[1] == '\0')
        return error_set(err, ERROR_BAD_REQUEST, "expected NAME=VALUE, or NAME=null for a gap");
    char *name = strndup(argument, (size_t)(equals - argument));
    if (!name)
        return error_no_memory(err);
    int result = name_check(name, err);
    if (result == 0 && json_object_get(values, name))
        result = error_set(err, ERROR_BAD_REQUEST, "the channel is given twice");
    if (result == 0 && json_object_set_new(values, name, parse_value(equals + 1)) != 0)
        result = error_set(err, ERROR_BAD_REQUEST, "the value is not UTF-8");
    free(name);
    return result;
}

json_t *args_values(char *const *arguments, int count, struct error *err)
{
    json_t *values = json_object();
    for (int i = 0; i < count; i++) {
        if (add_value(values, arguments[i], err)) {
            error_prefix(err, "\"%.600s\"", arguments[i]);
            json_decref(values);
            return NULL;
        }
    }
    return values;
}

int span_take(const struct ctl *ctl, int option, struct span_args *span)
{
    span->has_from |= option == 'f';
    span->has_to |= option == 't';
    if (option == 'f')
        return args_time(ctl, "from", optarg, &span->from);
    if (option == 't')
        return args_time(ctl, "to", optarg, &span->to);
    return ctl_bad_option(ctl);
}

int span_check(const struct ctl *ctl, const struct span_args *span)
{
    if (span->has_from && span->has_to && span->from > span->to)
        return ctl_usage(ctl, "--from is later than --to");
    return EXIT_DONE;
}

int span_read(const struct ctl *ctl, int argc, char **argv, struct span_args *span)
{
    static const struct option options[] = {
        {"from", required_argument, NULL, 'f'}, {"to", required_argument, NULL, 't'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (span_take(ctl, option, span))
            return EXIT_USAGE;
    return span_check(ctl, span);
}

json_t *span_set(const struct span_args *span, json_t *request)
{
    if (span->has_from)
        json_object_set_new(request, "from", message_time(span->from));
    if (span->has_to)
        json_object_set_new(request, "to", message_time(span->to));
    return request;
}
