#include "commands/remote.h"

#include <getopt.h>

#include "protocol/client.h"

json_t *remote_call(const struct ctl *ctl, json_t *request, struct error *err)
{
    struct client *client = client_connect(ctl->socket, err);
    if (!client) {
        json_decref(request);
        return NULL;
    }
    json_t *reply = client_call(client, request, err);
    client_close(client);
    return reply;
}

int remote_show(const struct ctl *ctl, json_t *result, void (*show)(json_t *result))
{
    int status = EXIT_DONE;
    if (ctl->json)
        status = ctl_print_json(result);
    else
        show(result);
    json_decref(result);
    return status;
}

int remote_run(const struct ctl *ctl, json_t *request, void (*show)(json_t *reply))
{
    struct error err;
    json_t *reply = remote_call(ctl, request, &err);
    return reply ? remote_show(ctl, reply, show) : ctl_fail(ctl, &err);
}

bool remote_option(int argc, char **argv, const char *name, char letter, const char **value)
{
    const struct option options[] = {{name, required_argument, NULL, 0}, {0}};
    const char letters[] = {letter, ':', '\0'};
    for (int option; (option = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (option == '?')
            return false;
        *value = optarg;
    }
    return true;
}

int remote_arguments(const struct ctl *ctl, int argc, char **argv, int least, int most)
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

bool remote_flag(int argc, char **argv, const char *name, bool *is_given)
{
    const struct option options[] = {{name, no_argument, NULL, 'f'}, {0}};
    int option;
    *is_given = false;
    while ((option = getopt_long(argc, argv, "", options, NULL)) == 'f')
        *is_given = true;
    return option == -1;
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long field_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double field_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
