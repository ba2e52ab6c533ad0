# cmake -DOUTPUT=file.c -P embed.cmake FILE...
# Writes the files as the table `kernel_sources`, each named by its folder and its own name.
set(table "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 4 ${last})
  set(path ${CMAKE_ARGV${index}})
  string(REGEX MATCH "[^/]+/[^/]+$" name ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text ${hex})
  string(APPEND table "    {\"${name}\", \"${text}\"},\n")
endforeach()
math(EXPR count "${CMAKE_ARGC} - 4")
file(WRITE ${OUTPUT} "#include \"cuda/compiler.h\"

const struct kernel_source kernel_sources[] = {\n${table}};
const int kernel_source_count = ${count};\n")
