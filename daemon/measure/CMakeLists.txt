tanhd_module(measure SOURCES peak.c selftest.c tanks.c workload.c USES trainer)
