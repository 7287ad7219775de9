# The S3 module, with the Apache Arrow that parquet.cmake has found.
if(PSCTL_PYARROW)
  file(GLOB s3_libraries ${PSCTL_PYARROW}/pyarrow/libarrow.so.*
       ${PSCTL_PYARROW}/pyarrow/libarrow_s3.so.*)
elseif(TARGET parquet_module AND ARROW_S3)
  find_package(ArrowS3 CONFIG QUIET)  # Newer versions of Arrow have it in a library of its own.
  set(s3_libraries Arrow::arrow_shared $<TARGET_NAME_IF_EXISTS:ArrowS3::arrow_s3_shared>)
else()
  message(NOTICE "Apache Arrow with S3 is missing, so this psctl will not take s3:// URLs")
  return()
endif()

psctl_module(s3 s3/modules/s3.cc s3/modules/retry_policy.cc)
target_link_libraries(s3_module PRIVATE psctl_base ${s3_libraries})
if(NOT PSCTL_PYARROW)
  set_target_properties(s3_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  return()
endif()

list(FILTER s3_libraries INCLUDE REGEX libarrow_s3)
file(COPY ${s3_libraries} DESTINATION ${PROJECT_BINARY_DIR}/lib/psctl/modules)
install(FILES ${s3_libraries} DESTINATION lib/psctl/modules)
target_include_directories(s3_module SYSTEM PRIVATE ${PSCTL_PYARROW}/pyarrow/include)
set_target_properties(s3_module PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
