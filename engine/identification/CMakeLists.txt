engine_module(engine_identification SOURCES kalman.c scale.c shooting.c USES engine_cpu)
