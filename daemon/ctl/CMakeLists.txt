tanhd_module(ctl
  SOURCES
    command.c
    reload.c
    remote.c
  USES
    client
)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE ctl)
