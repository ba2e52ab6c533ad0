#include "models/monitor_status.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "protocol/message.h"
#include "protocol/reports.h"

static const char *put_name(char **room, const char *name)
{
    const size_t size = strlen(name) + 1;
    const char *copy = memcpy(*room, name, size);
    *room += size;
    return copy;
}

struct row_score *row_score_copy(const struct row_score *row, struct error *err)
{
    size_t size = sizeof *row;
    for (size_t i = 0; i < row->channel_count; i++)
        size += sizeof *row->channels + strlen(row->channels[i].name) + 1;
    for (size_t i = 0; i < row->missing_count; i++)
        size += sizeof *row->missing + strlen(row->missing[i]) + 1;
    struct row_score *copy = malloc(size);
    if (!copy) {
        error_no_memory(err);
        return NULL;
    }
    struct channel_score *channels = (struct channel_score *)(copy + 1);
    const char **missing = (const char **)(channels + row->channel_count);
    char *names = (char *)(missing + row->missing_count);
    for (size_t i = 0; i < row->channel_count; i++) {
        channels[i] = row->channels[i];
        channels[i].name = put_name(&names, row->channels[i].name);
    }
    for (size_t i = 0; i < row->missing_count; i++)
        missing[i] = put_name(&names, row->missing[i]);
    *copy = *row;
    copy->channels = channels;
    copy->missing = missing;
    return copy;
}

int monitor_status_copy(struct monitor_status *copy, const struct monitor_status *status,
                        struct error *err)
{
    *copy = *status;
    copy->row = status->row ? row_score_copy(status->row, err) : NULL;
    copy->alarm = array_copy(status->alarm, status->alarm != NULL, sizeof *status->alarm);
    if ((copy->row || !status->row) && (copy->alarm || !status->alarm))
        return 0;
    monitor_status_free(copy);
    return error_no_memory(err);
}

void monitor_status_free(struct monitor_status *status)
{
    free(status->row);
    free(status->alarm);
    *status = (struct monitor_status){0};
}

json_t *monitor_row_to_json(enum monitor_state state, const struct row_score *row)
{
    if (!row)
        return json_pack("{ss}", "state", monitor_state_names[state]);
    json_t *channels = json_array(), *missing = json_array();
    for (size_t i = 0; i < row->channel_count; i++)
        json_array_append_new(channels, channel_score_to_json(&row->channels[i]));
    for (size_t i = 0; i < row->missing_count; i++)
        json_array_append_new(missing, message_text(row->missing[i]));
    return json_pack("{ss so so so so}", "state", monitor_state_names[state], "time",
                     message_time(row->time), "score", message_number(row->score), "channels",
                     channels, "missing", missing);
}

json_t *stored_alarm_to_json(const struct stored_alarm *stored)
{
    json_t *json = alarm_to_json(&stored->alarm, stored->number, stored->model);
    json_object_set_new(json, "acknowledged", json_boolean(stored->is_acknowledged));
    json_object_set_new(json, "note", stored->note[0] ? message_text(stored->note) : json_null());
    return json;
}
