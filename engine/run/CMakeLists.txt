engine_module(engine_run SOURCES run.c verify.c USES engine_cpu engine_cuda)
