/* tanhctl mark, marks and unmark */
#include <stdio.h>

#include "base/names.h"
#include "commands/arguments.h"
#include "commands/remote.h"
#include "features/marks.h"
#include "protocol/message.h"

#define COLUMNS "%5s  %-11s  %-19.19s  %-19.19s  "

static int read_number(const struct ctl *ctl, const char *text, json_t *request)
{
    int64_t number;
    if (args_number(ctl, "mark", text, &number))
        return EXIT_USAGE;
    json_object_set_new(request, "mark", json_integer(number));
    return EXIT_DONE;
}

static void show_mark(json_t *mark)
{
    const long long number = field_integer(mark, "mark");
    if (*field_text(mark, "to"))
        ctl_say("Mark %lld: %s from %s to %s.", number, field_text(mark, "kind"),
                field_text(mark, "from"), field_text(mark, "to"));
    else
        ctl_say("Mark %lld: %s from %s on. End it with \"tanhctl mark --end %lld\".", number,
                field_text(mark, "kind"), field_text(mark, "from"), number);
}

static int read_mark(const struct ctl *ctl, int argc, char **argv, json_t *request)
{
    static const struct option options[] = {{"model", required_argument, NULL, 'n'},
                                            {"channel", required_argument, NULL, 'n'},
                                            {"note", required_argument, NULL, 'n'},
                                            {"end", required_argument, NULL, 'e'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"to", required_argument, NULL, 't'},
                                            {0}};
    struct span_args span = {0};
    for (int option, index; (option = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (option == 'n')
            json_object_set_new(request, options[index].name, message_text(optarg));
        else if (option == 'e' ? read_number(ctl, optarg, request) : span_take(ctl, option, &span))
            return EXIT_USAGE;
    }
    if (span_check(ctl, &span))
        return EXIT_USAGE;
    if (json_object_get(request, "mark")) {
        if (span.has_from || optind < argc || json_object_size(request) > 2)
            return ctl_usage(ctl, "only --to goes with --end");
        json_object_set_new(request, "to", json_string("now"));
    } else {
        struct error err;
        enum mark_kind kind;
        if (!span.has_from || argc - optind != 1)
            return ctl_usage(ctl,
                             "give --from, and one kind: fault, maintenance, bad_data or normal");
        if (mark_kind_parse(argv[optind], &kind, &err))
            return ctl_usage(ctl, "%s", err.message);
        json_object_set_new(request, "kind", json_string(mark_kind_names[kind]));
    }
    span_set(&span, request);
    return EXIT_DONE;
}

static int run_mark(const struct ctl *ctl, int argc, char **argv)
{
    json_t *request = remote_request("mark", NULL);
    if (read_mark(ctl, argc, argv, request) == EXIT_DONE)
        return remote_run(ctl, request, show_mark);
    json_decref(request);
    return EXIT_USAGE;
}

const struct command mark_command = {
    .name = "mark",
    .arguments = "--from T [--to T] KIND [OPTION...] | --end ID [--to T]",
    .summary = "Say that a stretch was a fault, maintenance, bad_data or normal",
    .help = SPAN_HELP
    "  --model MODEL     only for this model\n"
    "  --channel NAME    only for rows that read this channel\n"
    "  --note TEXT       what happened\n"
    "  --end ID          ends a mark: at --to, or else now\n"
    "\n"
    "The samples stay, but models learn nothing from a fault, maintenance or bad_data.\n"
    "Without --to, the mark stays open until it is ended.\n"
    "\n"
    "  tanhctl mark --from -6h --to -1h bad_data --channel NOX --note 'analyser blocked'\n"
    "  tanhctl mark --from now maintenance\n"
    "  tanhctl mark --end 2\n",
    .run = run_mark,
};

static void show_marks(json_t *reply)
{
    const json_t *marks = json_object_get(reply, "marks");
    if (json_array_size(marks) == 0)
        ctl_say("There are no marks.");
    else
        ctl_say(COLUMNS "%s", "mark", "kind", "from (UTC)", "to", "about");
    for (size_t i = 0; i < json_array_size(marks); i++) {
        const json_t *mark = json_array_get(marks, i);
        const char *model = field_text(mark, "model"), *channel = field_text(mark, "channel");
        const char *to = field_text(mark, "to"), *note = field_text(mark, "note");
        char number[24], about[2 * NAME_SIZE + 32] = "";
        snprintf(number, sizeof number, "%lld", field_integer(mark, "mark"));
        if (*model)
            text_append(about, sizeof about, "model %s%s", model, *channel ? ", " : "");
        if (*channel)
            text_append(about, sizeof about, "channel %s", channel);
        ctl_say(COLUMNS "%s%s%s", number, field_text(mark, "kind"), field_text(mark, "from"),
                *to ? to : "open", *about ? about : "everything", *note ? ": " : "", note);
    }
}

static int run_marks(const struct ctl *ctl, int argc, char **argv)
{
    struct span_args span = {0};
    if (span_read(ctl, argc, argv, &span))
        return EXIT_USAGE;
    if (optind < argc)
        return ctl_usage(ctl, "unexpected argument \"%s\"", argv[optind]);
    return remote_run(ctl, span_set(&span, remote_request("marks", NULL)), show_marks);
}

const struct command marks_command = {
    .name = "marks",
    .arguments = "[--from T] [--to T]",
    .summary = "List the marks",
    .help = SPAN_HELP "\n"
                      "A backtest can take its marks from what this prints with --json.\n"
                      "\n"
                      "  tanhctl marks --from -30d\n",
    .run = run_marks,
};

static void show_removed(json_t *mark)
{
    ctl_say("Removed mark %lld: %s from %s.", field_integer(mark, "mark"), field_text(mark, "kind"),
            field_text(mark, "from"));
}

static int run_unmark(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 1, 1))
        return EXIT_USAGE;
    json_t *request = remote_request("unmark", NULL);
    if (read_number(ctl, argv[optind], request) == EXIT_DONE)
        return remote_run(ctl, request, show_removed);
    json_decref(request);
    return EXIT_USAGE;
}

const struct command unmark_command = {
    .name = "unmark",
    .arguments = "ID",
    .summary = "Remove a mark, so that its rows are learned again",
    .help = "  tanhctl unmark 2\n",
    .run = run_unmark,
};
