/* AdamW on vectors. */
#ifndef CPU_ADAM_H
#define CPU_ADAM_H

#include "cpu/device.h"

/* The operation `update` of struct device_ops. It leaves out the weights from gap_start up to
 * gap_end.
 */
void adam_update_all(const struct cpu_device *device, size_t gap_start, size_t gap_end);

#endif
