add_library(fuzz_support STATIC checked_host.c checked_sink.c fuzz.c use_spec.c)
target_link_libraries(fuzz_support PUBLIC features sources PkgConfig::zlib)
add_library(fuzz_mutator OBJECT mutate.c)
target_link_libraries(fuzz_mutator PUBLIC fuzz_support)

# fuzzer(NAME RUNS count [FLAGS flag...] [SOURCES file...] [USES target...])
#
# Builds fuzz_NAME.c as tests/fuzz_NAME. Its test tries so many inputs, the same each time, starting
# from seeds/NAME and words/NAME.dict.
function(fuzzer name)
  cmake_parse_arguments(ARG "" "RUNS" "FLAGS;SOURCES;USES" ${ARGN})
  set(target fuzz_${name})
  add_executable(${target} ${target}.c ${ARG_SOURCES})
  target_link_libraries(${target} PRIVATE fuzz_mutator ${ARG_USES})
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  if(NOT TANHD_FUZZ)
    return()
  endif()

  # As a list, since the fuzzer adds to a folder, and reads it in the file system's order.
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  list(JOIN seeds , seeds)
  add_test(NAME ${target}
           COMMAND ${target} -seed=1 -runs=${ARG_RUNS} -use_cmp=0 -detect_leaks=0 -timeout=60
                   -verbosity=0 -dict=${CMAKE_CURRENT_SOURCE_DIR}/words/${name}.dict
                   -seed_inputs=${seeds} ${ARG_FLAGS})
  set_tests_properties(${target} PROPERTIES LABELS fuzz FAIL_REGULAR_EXPRESSION "accepted: 0")
endfunction()

fuzzer(block RUNS 5000 USES codec)
fuzzer(formula RUNS 10000)
fuzzer(layers RUNS 10000)
fuzzer(lines RUNS 10000)
fuzzer(model RUNS 2000 USES config)
fuzzer(payload RUNS 10000)
fuzzer(requests RUNS 0 FLAGS --variants=40 SOURCES live_daemon.c USES app)
fuzzer(settings RUNS 5000 USES config)
fuzzer(sparkplug RUNS 3000)
fuzzer(table RUNS 1000 USES tables)
