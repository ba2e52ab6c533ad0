#include "commands/span.h"

#include <getopt.h>

#include "commands/values.h"
#include "protocol/message.h"

int span_read(const struct ctl *ctl, int argc, char **argv, bool predicts, struct span_args *span)
{
    static const struct option options[] = {{"at", required_argument, NULL, 'a'},
                                            {"plan", required_argument, NULL, 'p'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"to", required_argument, NULL, 't'},
                                            {0}};
    *span = (struct span_args){.from = INT64_MIN, .to = INT64_MAX};
    for (int option;
         (option = getopt_long(argc, argv, "", options + (predicts ? 0 : 2), NULL)) != -1;) {
        struct error err;
        if (option == '?')
            return ctl_bad_option(ctl);
        span->has_from |= option == 'f';
        span->has_to |= option == 't';
        if (option == 'p' && span->plan_count == SPAN_MAX_PLANS)
            return ctl_usage(ctl, "--plan is for at most %d inputs", SPAN_MAX_PLANS);
        if (option == 'p')
            span->plans[span->plan_count++] = optarg;
        else if (option == 'a')
            span->at = optarg;
        else if (values_read_time(option == 'f' ? "from" : "to", optarg,
                                  option == 'f' ? &span->from : &span->to, &err))
            return ctl_usage(ctl, "%s", err.message);
    }
    return span->from <= span->to ? EXIT_DONE : ctl_usage(ctl, "--from is later than --to");
}

json_t *span_set(const struct span_args *span, json_t *request)
{
    if (span->has_from)
        json_object_set_new(request, "from", message_time(span->from));
    if (span->has_to)
        json_object_set_new(request, "to", message_time(span->to));
    return request;
}
