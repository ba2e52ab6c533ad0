/* tanhctl export */
#include <getopt.h>
#include <stdlib.h>

#include "base/base64.h"
#include "commands/model_output.h"
#include "commands/remote.h"
#include "protocol/message.h"

static void show_export(json_t *result)
{
    ctl_say("Wrote version %lld of %s to %s.", field_integer(result, "version"),
            field_text(result, "model"), field_text(result, "file"));
}

static int run_export(const struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'}, {0}};
    const char *path = NULL;
    for (int option; (option = getopt_long(argc, argv, "o:", options, NULL)) != -1;) {
        if (option != 'o')
            return ctl_bad_option(ctl);
        path = optarg;
    }
    if (argc - optind != 1)
        return ctl_usage(ctl, "name one model");
    if (!path || !model_output_has_format(path))
        return ctl_usage(ctl, "give -o a file whose name ends in .safetensors or .onnx");

    struct error err;
    json_t *reply = remote_call(ctl, remote_request("get_model", argv[optind]), &err);
    if (!reply)
        return ctl_fail(ctl, &err);
    size_t size = 0;
    void *file = base64_from_json(json_object_get(reply, "data"), &size);
    const int result = file ? model_output_write(path, file, &size, &err) : error_no_memory(&err);
    free(file);
    if (result) {
        json_decref(reply);
        return ctl_fail(ctl, &err);
    }

    json_object_del(reply, "data");
    json_object_set_new(reply, "file", message_text(path));
    json_object_set_new(reply, "bytes", json_integer((json_int_t)size));
    return remote_show(ctl, reply, show_export);
}

const struct command export_command = {
    .name = "export",
    .arguments = "MODEL -o FILE.safetensors|FILE.onnx",
    .summary = "Save the version that is serving to a file",
    .help =
        "  -o, --output FILE  the file, whose name gives the format\n"
        "\n"
        "A .safetensors file is for libtanhd and `adopt`, and an .onnx file for ONNX Runtime and\n"
        "TensorRT. Both take features in the order that `rows` prints or, with features = auto,\n"
        "that `status MODEL` does. An .onnx file also names its features and outputs.\n"
        "\n"
        "  tanhctl export nox -o nox.safetensors\n"
        "  tanhctl export nox -o nox.onnx\n",
    .run = run_export,
};
