engine_module(engine_cpu SOURCES backend.c device.c reference.c solver_reference.c train.c
              USES engine_graph Threads::Threads)

# Only these files may hold vector instructions: the rest must run on any processor.
set(vector_sources activation.c adam.c chain.c product.c solver_vector.c vector.c vector_layers.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64")
  target_sources(engine_cpu PRIVATE ${vector_sources})
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set_source_files_properties(${vector_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
endif()

# The solver is written with operators, which strict C would not let become fused multiply-adds.
set_property(SOURCE solver_vector.c APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast -Wno-psabi)
