engine_module(engine_graph SOURCES executor.c graph.c parse.c task.c USES engine_support)
