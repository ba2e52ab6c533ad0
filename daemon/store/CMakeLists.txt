pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)

tanhd_module(store
  SOURCES append.c catalog.c database.c erase.c models.c owned_sample.c reader.c recent.c
          sample_batch.c schema.c store.c writer.c
  USES base rows PkgConfig::sqlite PkgConfig::libuv Threads::Threads)
