add_executable(simulate_mishaps main.c plant.c trial.c)
target_link_libraries(simulate_mishaps PRIVATE backtest m)
set_target_properties(simulate_mishaps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# Runs that are known to meet the criteria, so that a change which loses one shows. Some others do
# not meet them: docs/healing.md has the whole table.
add_test(NAME mishaps_soft_sensor COMMAND simulate_mishaps 42 42 0)
add_test(NAME mishaps_forecast COMMAND simulate_mishaps 41 41 1)
add_test(NAME mishaps_classifier COMMAND simulate_mishaps 49 49 2 0 1 2 3 4 6 9 10 11 12 13 14)
set_tests_properties(mishaps_soft_sensor mishaps_forecast mishaps_classifier PROPERTIES LABELS slow)
