engine_module(engine_onnx SOURCES export.c network.c protobuf.c writer.c USES engine_graph)
