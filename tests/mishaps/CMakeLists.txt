add_executable(simulate_mishaps main.c plant.c trial.c)
target_link_libraries(simulate_mishaps PRIVATE backtest m)
set_target_properties(simulate_mishaps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# Runs that are known to meet the criteria, so that a change which loses one shows. Some others do
# not meet them: docs/accuracy.md has the whole table.
function(mishaps_test name seed job)
    add_test(NAME mishaps_${name} COMMAND simulate_mishaps ${seed} ${seed} ${job} ${ARGN})
    set_tests_properties(mishaps_${name} PROPERTIES LABELS slow)
endfunction()

mishaps_test(soft_sensor 44 0)
mishaps_test(forecast 41 1)
mishaps_test(classifier 44 2)
mishaps_test(input_shrinks_into_its_old_range 41 0 6 16)
mishaps_test(unit_changes_just_before_a_standstill 48 0 16)
mishaps_test(unit_changes_during_a_standstill 46 1 18)
mishaps_test(forecast_reads_a_few_wild_labels 54 1 17)
mishaps_test(standstill_brings_a_new_class_or_follows_noise 47 2 17 18)
mishaps_test(noise_is_no_change_of_unit 75 2 3)
mishaps_test(restart_is_no_change_of_unit 41 2 11)
