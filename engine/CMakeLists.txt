add_library(tanhd INTERFACE)
target_include_directories(tanhd INTERFACE include)
