pkg_check_modules(sqlite REQUIRED sqlite3)

# The store's reading side is compiled again, to call the SQLite of the program that loads it. What
# only the writer needs is left out by the linker.
set(reading blocks.c cursor.c database.c lost_blocks.c owned_sample.c segments.c)
list(TRANSFORM reading PREPEND ../store/)
add_library(tanhd_sqlite MODULE samples_table.c ${reading})
target_compile_definitions(tanhd_sqlite PRIVATE STORE_IN_EXTENSION)
target_compile_options(tanhd_sqlite PRIVATE -ffunction-sections)
target_include_directories(tanhd_sqlite PRIVATE ${sqlite_INCLUDE_DIRS}
                           $<TARGET_PROPERTY:store,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tanhd_sqlite PRIVATE codec)
target_link_options(tanhd_sqlite PRIVATE LINKER:--gc-sections LINKER:--as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tanhd_sqlite PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
