add_library(psctl_plugin_header INTERFACE)
target_include_directories(psctl_plugin_header INTERFACE include)

# Builds DIRECTORY/NAME.so from sources that see the plugin header and nothing else of psctl.
function(psctl_plugin target directory name)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE psctl_plugin_header)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${directory} C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()

add_custom_target(bundled_plugins)
set(bundled ${PROJECT_BINARY_DIR}/lib/psctl)

foreach(name ctr sparse)
  psctl_plugin(accessor_${name} ${bundled}/accessors ${name}
               accessors/${name}.cc accessors/show_click.cc)
  add_dependencies(bundled_plugins accessor_${name})
endforeach()

foreach(name adam adam_d2sum ctr_adagrad ctr_std_adagrad ftrl rowwise_adagrad sgd shared_adam)
  psctl_plugin(optimizer_${name} ${bundled}/optimizers ${name} optimizers/${name}.cc)
  add_dependencies(bundled_plugins optimizer_${name})
endforeach()
