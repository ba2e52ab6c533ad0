/* tanhctl capture: saves a waveform's raw samples as a WAV file. */
#include <math.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/times.h"
#include "commands/arguments.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "protocol/message.h"
#include "tables/wav_file.h"

static int save(const json_t *reply, const char *path, struct error *err)
{
    struct wav_layout layout = {(int)lround(field_number(reply, "rate")), 1, .has_time = true};
    struct output_file output = {0};
    struct wav_file *file = NULL;
    size_t size = 0;
    float *samples = base64_from_json(json_object_get(reply, "data"), &size);
    int result =
        samples ? time_parse(field_text(reply, "time"), &layout.time, err) : error_no_memory(err);
    if (result == 0)
        result = output_file_open(&output, path, err);
    if (result == 0) {
        file = wav_create(fileno(output.file), &layout, err);
        if (!file || wav_write(file, samples, size / sizeof *samples, err))
            result = error_prefix(err, "%s", path);
    }
    wav_close(file);
    if (result == 0)
        result = output_file_keep(&output, err);
    output_file_discard(&output);
    free(samples);
    return result;
}

static void show_saved(json_t *result)
{
    ctl_say("Saved %.3g s of %s, from %s, as %s.",
            field_number(result, "count") / field_number(result, "rate"),
            field_text(result, "waveform"), field_text(result, "time"), field_text(result, "file"));
}

static int run_capture(const struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {
        {"alarm", required_argument, NULL, 'a'}, {"output", required_argument, NULL, 'o'}, {0}};
    const char *path = NULL;
    int64_t alarm = 0;
    for (int option; (option = getopt_long(argc, argv, "o:", options, NULL)) != -1;) {
        if (option == '?')
            return ctl_bad_option(ctl);
        if (option == 'o')
            path = optarg;
        else if (args_number(ctl, "alarm", optarg, &alarm))
            return EXIT_USAGE;
    }
    if (argc - optind != 1 || !path)
        return ctl_usage(ctl, "name one waveform, and a file with -o");
    struct error err;
    json_t *reply = remote_call(ctl,
                                json_pack("{ss so so*}", "op", "capture", "waveform",
                                          message_text(argv[optind]), "alarm",
                                          alarm ? json_integer(alarm) : NULL),
                                &err);
    if (!reply || save(reply, path, &err)) {
        json_decref(reply);
        return ctl_fail(ctl, &err);
    }
    json_object_del(reply, "data");
    json_object_set_new(reply, "file", message_text(path));
    return remote_show(ctl, reply, show_saved);
}

const struct command capture_command = {
    .name = "capture",
    .arguments = "WAVEFORM [--alarm ID] -o FILE",
    .summary = "Save a waveform's raw samples as a WAV file",
    .help = "  --alarm ID         those that were kept around this alarm (default: the newest)\n"
            "  -o, --output FILE  the file to write\n"
            "\n"
            "  tanhctl capture ax --alarm 1 -o alarm.wav\n"
            "  tanhctl capture ax -o now.wav\n",
    .run = run_capture,
};
