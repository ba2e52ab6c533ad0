# `backup` copies with SQLite, and `doctor` shows both versions.
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
tanhd_module(commands USES backtest bench protocol suggest tables PkgConfig::sqlite PkgConfig::libuv)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE commands)
