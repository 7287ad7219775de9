include(CMakePackageConfigHelpers)

add_library(psctl_plugin_header INTERFACE)
target_include_directories(psctl_plugin_header INTERFACE include)

# Builds DIRECTORY/NAME.so from sources that see the plugin headers and nothing else of psctl.
function(psctl_plugin target directory name)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE psctl_plugin_header m)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} CXX_STANDARD 17
    LIBRARY_OUTPUT_DIRECTORY ${directory} C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()

add_custom_target(bundled_plugins)

# Bundles each source file as a plugin of its own name.
function(psctl_bundle kind)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    psctl_plugin(${kind}_${name} ${PROJECT_BINARY_DIR}/lib/psctl/${kind}s ${name} ${source})
    add_dependencies(bundled_plugins ${kind}_${name})
    install(TARGETS ${kind}_${name} DESTINATION lib/psctl/${kind}s)
  endforeach()
endfunction()

psctl_bundle(accessor accessors/*.cc examples/*.c examples/*.cc)
psctl_bundle(optimizer optimizers/*.cc)

psctl_ship(include include include/psctl/*)
psctl_ship(share/psctl . templates/* examples/*)
psctl_ship(lib/cmake/psctl package package/psctlConfig.cmake)

# Every later psctl loads the plugins of an earlier one.
set(version_file ${PROJECT_BINARY_DIR}/lib/cmake/psctl/psctlConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${version_file} DESTINATION lib/cmake/psctl)
configure_file(package/psctl.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/psctl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/psctl.pc DESTINATION lib/pkgconfig)

# The tests build the templates as a user would. Here they get the project's warnings and lint.
if(PSCTL_TESTS)
  add_library(plugin_templates OBJECT templates/accessor.c templates/accessor.cc
                                      templates/optimizer.c templates/optimizer.cc)
  set_target_properties(plugin_templates PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(plugin_templates PRIVATE psctl_plugin_header)
endif()
