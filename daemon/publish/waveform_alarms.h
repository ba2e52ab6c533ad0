/* Tells each waveform of the monitors that watch its features: of an alarm, so that it keeps the
 * raw blocks, and of a new baseline, so that it forgets its usual spectrum. For the loop's thread.
 */
#ifndef PUBLISH_WAVEFORM_ALARMS_H
#define PUBLISH_WAVEFORM_ALARMS_H

#include "models/registry.h"
#include "sources/sources.h"

/* `listener` is borrowed for as long as the registry lasts. */
void waveform_alarms_start(struct registry_listener *listener, struct registry *registry,
                           struct sources *sources);

bool model_reads_waveform(const struct model *model, const struct waveform_spec *spec);

/* Whether a monitor that watches the waveform is in alarm, or says that the machine is idle. */
bool waveform_is_unusual(const struct registry *registry, const struct waveform_spec *spec);

#endif
