tanhd_module(fit OBJECT USES config train Threads::Threads)
target_include_directories(fit PUBLIC include)

add_library(tanhd-fit SHARED)
target_link_libraries(tanhd-fit PUBLIC tanhd PRIVATE fit)
tanhd_public_library(tanhd-fit)
add_library(tanhd::fit ALIAS tanhd-fit)
