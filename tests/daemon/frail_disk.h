/* A VFS that knows what a power cut would leave of each file, and that fails on request. While it
 * is installed it is SQLite's default. It syncs nothing for real, which makes it fast. */
#ifndef TESTS_FRAIL_DISK_H
#define TESTS_FRAIL_DISK_H

#include <stdbool.h>
#include <stdint.h>

struct frail_disk {
    /* Called before each write, truncation, sync and deletion. It returns SQLite's code for that
     * operation. Files that are opened during the call are not watched. */
    int (*before)(void *context);
    void *context;
};

void frail_disk_install(const struct frail_disk *disk);
void frail_disk_remove(void);

/* Grows whenever something has become durable. */
uint64_t frail_disk_syncs(void);

/* Replaces the files in `folder` by what a power cut would leave now. Without a seed that is what
 * has been synced. With one, each later write is kept, lost or torn by chance. */
void frail_disk_cut_power(const char *folder, uint64_t *seed);

#endif
