/* Turns the driver's failures into a cause and a remedy. */
#ifndef CUDA_DIAGNOSIS_H
#define CUDA_DIAGNOSIS_H

#include <tanhd/error.h>

void diagnose_result(int result, const char *result_name, const char *action,
                     struct tanhd_error *err);

/* A driver that may not open the GPU's device nodes says that there is no GPU. If a node is closed
 * to this user, replaces *err with that. TANHD_DEVICES stands in for /dev in tests. */
void diagnose_device_nodes(struct tanhd_error *err);

#endif
