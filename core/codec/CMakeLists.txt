pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

tanhd_module(codec USES base PkgConfig::zstd PkgConfig::zlib m)
