/* tanhctl predict --from --to */
#ifndef COMMANDS_PREDICT_SPAN_H
#define COMMANDS_PREDICT_SPAN_H

#include "commands/span.h"

/* Puts the `predict` request, which is borrowed, at each of the model's steps within the span, and
 * prints the answers. Returns the exit status. */
int predict_span(const struct ctl *ctl, json_t *request, const struct span_args *span);

#endif
