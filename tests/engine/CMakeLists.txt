add_library(engine_fixtures STATIC exact.c exact_batch.c problem.c)
target_link_libraries(engine_fixtures PUBLIC engine_graph PkgConfig::cmocka)

tanhd_test(test_graph SOURCES test_graph.c USES engine_objects)
tanhd_test(test_equations SOURCES test_equations.c USES engine_objects)
tanhd_test(test_run SOURCES test_run.c USES engine_objects engine_fixtures)
tanhd_test(test_model SOURCES test_model.c USES engine_objects engine_fixtures)
target_link_options(test_model PRIVATE -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc)

if(CMAKE_CROSSCOMPILING)
  set(variant vector) # Emulation is slow, and the other back ends are the same on every processor.
endif()
foreach(suite test_backends test_dynamics test_layers)
  tanhd_test(${suite} SOURCES ${suite}.c variants.c USES engine_objects engine_fixtures
             ARGUMENTS ${variant})
  target_link_options(${suite} PRIVATE -Wl,--wrap=dlsym)
  if(TANHD_SANITIZE STREQUAL thread)
    set_tests_properties(${suite} PROPERTIES LABELS slow) # test_run has the threads.
  endif()
endforeach()

if(TANHD_HAS_CUDA)
  tanhd_test(test_kernels SOURCES test_kernels.c USES engine_objects engine_fixtures)
  set_tests_properties(test_kernels PROPERTIES LABELS slow)
endif()
