pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)

add_executable(bare_insert bare_insert.c)
target_link_libraries(bare_insert PRIVATE PkgConfig::sqlite)
set_target_properties(bare_insert PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/benchmark)
