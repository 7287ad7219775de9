# find_package(psctl) gives the target psctl::plugin, which has the plugin headers, and a function.
# Paths start from this file, so the installed tree can be moved.

if(NOT TARGET psctl::plugin)
  get_filename_component(_psctl_include "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
  add_library(psctl::plugin INTERFACE IMPORTED)
  set_target_properties(psctl::plugin PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_psctl_include}")
  unset(_psctl_include)
endif()

# psctl_add_plugin(NAME SOURCE...) builds NAME.so, which exports its entry point alone.
function(psctl_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE psctl::plugin m)
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                                           CXX_VISIBILITY_PRESET hidden)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${name} PRIVATE cxx_std_17)
  endif()
endfunction()
