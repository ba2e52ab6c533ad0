/* The board's own sensors and the channels' files, read every `[sysfs] every`. Each has a thread of
 * its own, so one that hangs is a gap in that channel alone. */
#ifndef SOURCES_SYSFS_H
#define SOURCES_SYSFS_H

#include "sources/source.h"

struct sysfs;

/* Returns one that the caller releases with sysfs_close(), or NULL. The settings are copied. */
struct sysfs *sysfs_open(struct intake *intake, const struct sysfs_settings *settings,
                         struct error *err);
void sysfs_close(struct sysfs *sysfs); /* Accepts NULL. */

const struct source *sysfs_source(const struct sysfs *sysfs);

#endif
