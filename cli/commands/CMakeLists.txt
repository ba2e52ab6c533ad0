tanhd_module(commands USES backtest bench protocol tables trainer)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE commands)
