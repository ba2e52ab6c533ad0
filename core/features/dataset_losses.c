/* The rows that a window left out, for people and for programs. */
#include <stdio.h>

#include "features/dataset.h"

void dataset_describe_losses(const struct dataset *dataset, char *text, size_t size)
{
    static const char more[] = ", ...";
    text[0] = '\0';
    for (size_t i = 0, length = 0; i < dataset->loss_count; i++) {
        const struct dataset_loss *loss = &dataset->losses[i];
        const size_t added = (size_t)snprintf(
            text + length, size - length, "%s%zu %s %s%s", i ? ", " : "", loss->rows,
            loss->rows == 1 ? "lacks" : "lack", loss->label ? "the label " : "", loss->channel);
        if (length + added + sizeof more > size) {
            snprintf(text + length, size - length, "%s", i ? more : "...");
            return;
        }
        length += added;
    }
}

json_t *dataset_losses_json(const struct dataset *dataset)
{
    json_t *list = json_array();
    for (size_t i = 0; i < dataset->loss_count; i++) {
        const struct dataset_loss *loss = &dataset->losses[i];
        json_array_append_new(list, json_pack("{ss ss sI}", "channel", loss->channel, "missing",
                                              loss->label ? "label" : "input", "rows",
                                              (json_int_t)loss->rows));
    }
    return list;
}

void dataset_report(const struct dataset *dataset, json_t *report)
{
    json_object_set_new(report, "rows", json_integer((json_int_t)dataset->count));
    json_object_set_new(report, "left_out", dataset_losses_json(dataset));
    json_object_set_new(report, "capped", json_boolean(dataset->capped));
}
