pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)

add_executable(bare_insert bare_insert.c)
target_link_libraries(bare_insert PRIVATE PkgConfig::sqlite)
add_executable(round_trip round_trip.c)
target_link_libraries(round_trip PRIVATE Threads::Threads)
set_target_properties(bare_insert round_trip
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/benchmark)
