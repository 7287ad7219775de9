find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(psctl ${sources})
target_link_libraries(psctl PRIVATE psctl_html_report psctl_init psctl_plugin_tools psctl_s3
                      psctl_serving psctl_train CLI11::CLI11)
target_compile_definitions(psctl PRIVATE PSCTL_VERSION="${PROJECT_VERSION}")
target_compile_options(psctl PRIVATE -O1)
set_target_properties(psctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(psctl bundled_plugins man_pages)

install(TARGETS psctl DESTINATION bin)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME psctl)
