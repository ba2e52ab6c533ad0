add_subdirectory(tables)
add_subdirectory(backtest)
add_subdirectory(bench)
add_subdirectory(commands)
