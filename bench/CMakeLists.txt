add_executable(toolvm-bench bare.c)
target_link_libraries(toolvm-bench PRIVATE toolvm_core)
