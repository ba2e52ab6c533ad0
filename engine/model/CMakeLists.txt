engine_module(engine_model SOURCES file.c file_dynamics.c model.c predictor.c safetensors.c simulate.c
              USES engine_cpu engine_identification PkgConfig::jansson PkgConfig::zlib)
