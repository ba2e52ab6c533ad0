#include "serve/journal.h"

#include "evaluate/error_tracker.h"
#include "protocol/message.h"
#include "publish/reading.h"

static const char *const verdict_names[JOURNAL_VERDICTS] = {"promoted", "refused", "rolled_back",
                                                            "failed"};

void journal_add_round(struct journal *journal, const json_t *entry)
{
    for (size_t i = 0; i < JOURNAL_VERDICTS; i++)
        journal->verdicts[i] += text_at_is(entry, "verdict", verdict_names[i]);
}

void journal_add_event(struct journal *journal, const struct feature_spec *rows,
                       const json_t *event)
{
    const int64_t count = journal->drifts + journal->anomalies;
    struct journal_event *kept = &journal->events[count % JOURNAL_EVENTS];
    if (count >= JOURNAL_EVENTS && kept->time > journal->complete_after)
        journal->complete_after = kept->time;
    *kept = (struct journal_event){.version = integer_at(event, "version"),
                                   .is_drift = error_tracker_event_is_drift(event)};
    time_at(event, "time", &kept->time);
    while (kept->target < rows->target_count &&
           !text_at_is(event, "target", rows->targets[kept->target].name))
        kept->target++;
    journal->drifts += kept->is_drift;
    journal->anomalies += !kept->is_drift;
}

json_t *journal_counts(const struct journal *journal)
{
    json_t *rounds = json_object();
    for (size_t i = 0; i < JOURNAL_VERDICTS; i++)
        json_object_set_new(rounds, verdict_names[i], json_integer(journal->verdicts[i]));
    return json_pack("{s:o, s:I, s:I}", "rounds", rounds, "drifts", (json_int_t)journal->drifts,
                     "anomalies", (json_int_t)journal->anomalies);
}

json_t *journal_recall(const struct journal *journal, const struct feature_spec *rows)
{
    json_t *events = json_array();
    for (int64_t i = 0; i < journal->drifts + journal->anomalies && i < JOURNAL_EVENTS; i++) {
        const struct journal_event *event = &journal->events[i];
        if (event->target < rows->target_count)
            json_array_append_new(events, json_pack("{s:s, s:o, s:I, s:s}", "event",
                                                    event->is_drift ? "drift" : "anomaly", "time",
                                                    message_time(event->time), "version",
                                                    (json_int_t)event->version, "target",
                                                    rows->targets[event->target].name));
    }
    return json_pack("{s:I, s:o}", "complete_after", (json_int_t)journal->complete_after, "events",
                     events);
}
