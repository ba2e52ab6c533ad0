/* The JSON that replies and events share. Each adds fields to an object that is open. */
#ifndef PUBLISH_MESSAGES_H
#define PUBLISH_MESSAGES_H

#include "models/prediction.h"
#include "protocol/json_writer.h"

/* "model" and "version". */
void message_add_heading(struct json_writer *writer, const char *model,
                         const struct model_version *version);
/* Those, and the version's file as "data". */
void message_add_model_file(struct json_writer *writer, const char *model,
                            const struct model_version *version);
/* "model", and an entry of its history. */
void message_add_round(struct json_writer *writer, const char *model,
                       const struct round_report *report);

/* All the fields of a prediction that has been answered. */
void message_add_prediction(struct json_writer *writer, const struct prediction *prediction);
/* Only "outdated" and "borrowed". */
void message_add_origin(struct json_writer *writer, const struct prediction *prediction);
/* Only its outputs, or the features that lie outside the range learned. `key` is NULL in a list. */
void message_add_outputs(struct json_writer *writer, const char *key,
                         const struct prediction *prediction);
void message_add_out_of_range(struct json_writer *writer, const char *key,
                              const struct prediction *prediction);
/* Its curve, nearest first. That of a given row has no times. */
void message_add_curve(struct json_writer *writer, const char *key,
                       const struct prediction *prediction, bool has_times);
/* "features": those that it was made from, by name. */
void message_add_features(struct json_writer *writer, const struct prediction *prediction);
/* What it says of one target: the estimate, "target_time" and, if there is one, "curve". */
void message_add_target(struct json_writer *writer, const struct prediction *prediction,
                        size_t target);

#endif
