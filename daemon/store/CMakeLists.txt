pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)

tanhd_module(store USES codec evaluate PkgConfig::sqlite PkgConfig::libuv Threads::Threads)
