/* tanhctl alarms, ack and rebaseline */
#include <stdio.h>

#include "base/names.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "protocol/message.h"

#define COLUMNS "%5s  %-12s  %-19.19s  %-19.19s  %5s  %-3s  "

static void show_alarm_row(const json_t *alarm)
{
    const json_t *channels = json_object_get(alarm, "channels");
    const json_t *worst = json_array_get(channels, 0);
    const char *to = field_text(alarm, "to"), *note = field_text(alarm, "note");
    char number[24], score[24];
    snprintf(number, sizeof number, "%lld", field_integer(alarm, "alarm"));
    snprintf(score, sizeof score, "%.3g", field_number(alarm, "score"));
    ctl_say(COLUMNS "%s was %.5g, not %.5g%s%s", number, field_text(alarm, "model"),
            field_text(alarm, "from"), *to ? to : "open", score,
            field_is_true(alarm, "acknowledged") ? "yes" : "no", field_text(worst, "name"),
            field_number(worst, "actual"), field_number(worst, "expected"), *note ? "; " : "",
            note);
}

static void show_alarms(json_t *reply)
{
    const json_t *alarms = json_object_get(reply, "alarms");
    if (json_array_size(alarms) == 0)
        ctl_say("There are no such alarms.");
    else
        ctl_say(COLUMNS "%s", "alarm", "monitor", "from (UTC)", "to", "score", "ack",
                "most to blame");
    for (size_t i = 0; i < json_array_size(alarms); i++)
        show_alarm_row(json_array_get(alarms, i));
}

static int run_alarms(const struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {{"open", no_argument, NULL, 'o'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"to", required_argument, NULL, 't'},
                                            {0}};
    struct span_args span = {0};
    bool wants_open = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'o')
            wants_open = true;
        else if (span_take(ctl, option, &span))
            return EXIT_USAGE;
    }
    if (span_check(ctl, &span))
        return EXIT_USAGE;
    if (argc - optind > 1)
        return ctl_usage(ctl, "name one monitor, or none");
    json_t *request = span_set(&span, remote_request("alarms", argv[optind]));
    json_object_set_new(request, "open", json_boolean(wants_open));
    return remote_run(ctl, request, show_alarms);
}

const struct command alarms_command = {
    .name = "alarms",
    .arguments = "[MONITOR] [--open] [--from T] [--to T]",
    .summary = "List the monitors' alarms, each with the sensor most to blame",
    .help = "  --open            only those that have not ended\n" SPAN_HELP "\n"
            "  tanhctl alarms --open\n"
            "  tanhctl alarms pump --from -30d\n",
    .run = run_alarms,
};

static void show_acknowledged(json_t *alarm)
{
    ctl_say("Acknowledged alarm %lld of %s.", field_integer(alarm, "alarm"),
            field_text(alarm, "model"));
    if (*field_text(alarm, "to"))
        return;
    ctl_say("It stays open until the machine is well. If the machine is well as it is now, run:");
    ctl_say("  tanhctl mark --from %s --to now normal --model %s", field_text(alarm, "from"),
            field_text(alarm, "model"));
}

static int run_ack(const struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {{"note", required_argument, NULL, 'n'}, {0}};
    const char *note = NULL;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1; note = optarg)
        if (option != 'n')
            return ctl_bad_option(ctl);
    int64_t number;
    if (argc - optind != 1)
        return ctl_usage(ctl, "give the number of one alarm");
    if (args_number(ctl, "alarm", argv[optind], &number))
        return EXIT_USAGE;
    return remote_run(ctl,
                      json_pack("{ss sI so*}", "op", "ack", "alarm", (json_int_t)number, "note",
                                note ? message_text(note) : NULL),
                      show_acknowledged);
}

const struct command ack_command = {
    .name = "ack",
    .arguments = "ID [--note TEXT]",
    .summary = "Acknowledge an alarm",
    .help = "  --note TEXT  what was found, or done\n"
            "\n"
            "This records that someone has seen the alarm. It does not end it.\n"
            "\n"
            "  tanhctl ack 1 --note 'impeller worn, new one ordered'\n",
    .run = run_ack,
};

static void show_baseline(json_t *reply)
{
    ctl_say("%s has forgotten all before %s, and raises no alarm until it has learned anew.",
            field_text(reply, "model"), field_text(reply, "from"));
    ctl_say("It is waiting for %s.", field_text(reply, "waiting_for"));
}

static int run_rebaseline(const struct ctl *ctl, int argc, char **argv)
{
    struct span_args span = {0};
    if (span_read(ctl, argc, argv, &span))
        return EXIT_USAGE;
    if (span.has_to)
        return ctl_usage(ctl, "a new baseline has no end; the key baseline sets one that has");
    if (argc - optind != 1)
        return ctl_usage(ctl, "name one monitor");
    return remote_run(ctl, span_set(&span, remote_request("rebaseline", argv[optind])),
                      show_baseline);
}

const struct command rebaseline_command = {
    .name = "rebaseline",
    .arguments = "MONITOR [--from T]",
    .summary = "After a repair: forget what the machine was like, and learn it anew",
    .help = "  --from T  when the machine was well again: RFC 3339, seconds since 1970 or -6h.\n"
            "            Default: now\n"
            "\n"
            "An open alarm ends. No sample or alarm is deleted.\n"
            "\n"
            "  tanhctl rebaseline pump --from -2h\n",
    .run = run_rebaseline,
};
