engine_module(engine_support SOURCES support.c USES m)
