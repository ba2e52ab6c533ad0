engine_module(engine_cuda SOURCES absent.c USES engine_graph)
