# The Python package, and the module with which it scores. That module shares a process with the
# user's own Arrow, protobuf and oneDNN, so it exports its C functions alone.
file(GLOB python_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cc)
set(python_exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
psctl_module(python ${python_sources})
target_link_libraries(python_module PRIVATE psctl_inference)
target_link_options(python_module PRIVATE LINKER:--version-script=${python_exports}
                    LINKER:--as-needed)
set_target_properties(python_module PROPERTIES LINK_DEPENDS ${python_exports})
psctl_ship(lib/python3/dist-packages python python/psctl/*.py python/psctl/py.typed)
