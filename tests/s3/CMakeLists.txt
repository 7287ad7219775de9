# These need MinIO, which `./setup.sh test` installs where micromamba is at hand.
set(minio ${PROJECT_SOURCE_DIR}/build/minio/bin/minio)
foreach(suite reading publishing)
  add_test(NAME S3.${suite} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND /usr/bin/python3 -BS -m unittest -v test_${suite})
  # The cost makes them start first, and not run on alone after all others.
  set_tests_properties(S3.${suite} PROPERTIES TIMEOUT 900 COST 60 LABELS slow ENVIRONMENT
                       "PYTHONPATH=${PSCTL_PYARROW};PSCTL_BUILD_DIR=${PROJECT_BINARY_DIR}")
  if(NOT PSCTL_PYARROW OR NOT EXISTS ${minio})
    set_tests_properties(S3.${suite} PROPERTIES DISABLED ON)
  endif()
endforeach()
