find_package(CLI11 REQUIRED)

add_executable(psctl check.cc console.cc export_model.cc inspect.cc main.cc predict.cc train.cc)
target_link_libraries(psctl PRIVATE psctl_export psctl_train CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES
  COMPILE_DEFINITIONS PSCTL_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O1)
set_target_properties(psctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(psctl bundled_plugins)
