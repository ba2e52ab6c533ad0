tanhd_test(test_store SOURCES test_store.c store_fixture.c USES store)
tanhd_test(test_packing SOURCES test_packing.c store_fixture.c USES store)
tanhd_test(test_records SOURCES test_records.c store_fixture.c USES store config)
tanhd_test(test_power_cut SOURCES test_power_cut.c frail_disk.c store_fixture.c USES store)
target_compile_definitions(test_power_cut PRIVATE RELEASED="${PROJECT_SOURCE_DIR}/tests/e2e/released")
set_tests_properties(test_power_cut PROPERTIES LABELS slow)
tanhd_test(test_cache SOURCES test_cache.c store_fixture.c USES samples)
tanhd_test(test_registry SOURCES test_registry.c USES models)
tanhd_test(test_request SOURCES test_request.c USES rpc)
tanhd_test(test_supervisor SOURCES test_supervisor.c USES trainer)
tanhd_test(test_line_protocol SOURCES test_line_protocol.c sink_fixture.c USES sources)
tanhd_test(test_payload SOURCES test_payload.c sink_fixture.c USES sources)

# For the end-to-end tests. Sanitizers read the clock before they can check anything.
add_library(shifted_clock MODULE shifted_clock.c)
set_target_properties(shifted_clock PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_options(shifted_clock PRIVATE -fno-sanitize=all)
target_link_options(shifted_clock PRIVATE -fno-sanitize=all)

pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
add_executable(query_store query_store.c)
target_link_libraries(query_store PRIVATE PkgConfig::sqlite)
set_target_properties(query_store PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
