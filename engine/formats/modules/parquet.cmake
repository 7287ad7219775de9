# The Parquet module, with the system's Apache Arrow or with the one in an unpacked pyarrow wheel.
set(PSCTL_PYARROW "" CACHE PATH "An unpacked pyarrow wheel, to use and ship its Arrow")
if(PSCTL_PYARROW)
  file(GLOB arrow_libraries ${PSCTL_PYARROW}/pyarrow/libarrow.so.*
       ${PSCTL_PYARROW}/pyarrow/libparquet.so.*)
  file(GLOB arrow_notices ${PSCTL_PYARROW}/pyarrow-*.dist-info/licenses/*)
  if(NOT arrow_libraries)
    message(FATAL_ERROR "PSCTL_PYARROW: ${PSCTL_PYARROW}/pyarrow has no libarrow")
  endif()
else()
  find_package(Parquet CONFIG QUIET)
  if(NOT Parquet_FOUND OR Parquet_VERSION VERSION_LESS 21)
    message(NOTICE "Apache Arrow 21 or later is missing, so this psctl will not read Parquet")
    return()
  endif()
endif()

psctl_module(parquet formats/modules/parquet.cc formats/modules/flat_column.cc
             formats/arrow_values.cc)
target_link_libraries(parquet_module PRIVATE psctl_base)
if(NOT PSCTL_PYARROW)
  target_link_libraries(parquet_module PRIVATE Parquet::parquet_shared)
  set_target_properties(parquet_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  return()
endif()

# The libraries lie beside the module, where they also look for each other.
file(COPY ${arrow_libraries} DESTINATION ${PROJECT_BINARY_DIR}/lib/psctl/modules)
install(FILES ${arrow_libraries} DESTINATION lib/psctl/modules)
install(FILES ${arrow_notices} DESTINATION share/doc/psctl/arrow)
target_include_directories(parquet_module SYSTEM PRIVATE ${PSCTL_PYARROW}/pyarrow/include)
target_link_libraries(parquet_module PRIVATE ${arrow_libraries})
set_target_properties(parquet_module PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
