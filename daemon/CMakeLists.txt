add_subdirectory(base)
add_subdirectory(protocol)
add_subdirectory(client)
add_subdirectory(ctl)
