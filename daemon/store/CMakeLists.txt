pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)

tanhd_module(store
  SOURCES append.c arrivals.c catalog.c damage.c database.c erase.c log_cap.c models.c
          owned_sample.c prune.c reader.c recent.c remains.c rules.c sample_batch.c schema.c
          settle.c space.c spare.c spared.c store.c upkeep.c writer.c
  USES base rows PkgConfig::sqlite PkgConfig::libuv Threads::Threads)
