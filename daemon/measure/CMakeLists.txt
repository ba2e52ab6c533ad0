tanhd_module(measure SOURCES peak.c selftest.c workload.c USES trainer)
