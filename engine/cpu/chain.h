/* Training of a plain chain of dense layers on vectors, which is what most models are. */
#ifndef CPU_CHAIN_H
#define CPU_CHAIN_H

#include "cpu/device.h"

bool chain_accepts(const struct tanhd_graph *graph);

/* Takes the device's member from its step up to `end`. The first pass's rows have been drawn. */
void chain_train(struct cpu_device *device, uint32_t end);

#endif
