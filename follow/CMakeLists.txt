tanhd_module(follow OBJECT USES model protocol Threads::Threads)
target_include_directories(follow PUBLIC include)

add_library(tanhd-follow SHARED)
target_link_libraries(tanhd-follow PUBLIC tanhd PRIVATE follow)
tanhd_public_library(tanhd-follow)
add_library(tanhd::follow ALIAS tanhd-follow)
