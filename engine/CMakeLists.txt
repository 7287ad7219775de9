find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
find_package(GnuTLS REQUIRED)
find_package(fmt REQUIRED)
find_package(FastFloat REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(simdjson REQUIRED IMPORTED_TARGET simdjson)
# oneDNN's own package file asks for OpenCL's headers, which its CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)

# Each folder is a library, and may use only those in earlier layers.
set(layers "base" "plugin rpc http s3 metrics settings" "blocks collective" "job"
           "features table plugin_tools device" "formats batch membership" "input init graph" "ops"
           "model" "checkpoint" "migrate saved_model" "inference store" "export serving ps ranks"
           "cluster client python" "report" "publish html_report" "train")

# The client library is made of these too, and exports its C functions alone.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# psctl_library(FOLDER [TYPE SHARED] USES other folders... LINKS outside libraries...)
function(psctl_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TYPE" "USES;LINKS")
  if(NOT arg_TYPE)
    set(arg_TYPE STATIC)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.proto)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(proto ${protos})
    string(REGEX REPLACE "proto$" "pb" stem ${generated}/${proto})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${PROJECT_SOURCE_DIR}/${proto}
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated}
              ${PROJECT_SOURCE_DIR}/${proto} VERBATIM)
    list(APPEND sources ${stem}.cc)
    set_source_files_properties(${stem}.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endforeach()

  foreach(layer ${layers})
    separate_arguments(layer)
    if(folder IN_LIST layer)
      break()
    endif()
    list(APPEND above ${layer})
  endforeach()
  add_library(psctl_${folder} ${arg_TYPE} ${sources})
  foreach(used ${arg_USES})
    if(NOT used IN_LIST above)
      message(FATAL_ERROR "engine/${folder} may not use engine/${used}")
    endif()
    target_link_libraries(psctl_${folder} PUBLIC psctl_${used})
  endforeach()
  target_link_libraries(psctl_${folder} PUBLIC ${arg_LINKS})
  target_include_directories(psctl_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(psctl_${folder} SYSTEM PUBLIC ${generated})
endfunction()

# ONNX's own library would bring the full protobuf runtime in beside the lite one.
find_file(ONNX_PROTO onnx/onnx.proto REQUIRED)
get_filename_component(onnx_folder ${ONNX_PROTO} DIRECTORY)
set(onnx ${PROJECT_BINARY_DIR}/generated/onnx)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${onnx}.pb.cc ${onnx}.pb.h DEPENDS ${ONNX_PROTO}
  COMMAND protobuf::protoc -I ${onnx_folder} --cpp_out lite:${PROJECT_BINARY_DIR}/generated
          ${ONNX_PROTO} VERBATIM)
add_library(onnx_messages STATIC ${onnx}.pb.cc)
target_compile_options(onnx_messages PRIVATE -O0)
target_link_libraries(onnx_messages PUBLIC protobuf::libprotobuf-lite)

psctl_library(base LINKS fmt::fmt PkgConfig::xxhash Threads::Threads ${CMAKE_DL_LIBS})
psctl_library(plugin USES base LINKS psctl_plugin_header)
psctl_library(rpc USES base LINKS PkgConfig::uv PkgConfig::sodium GnuTLS::GnuTLS
              protobuf::libprotobuf-lite)
psctl_library(http USES base LINKS PkgConfig::microhttpd GnuTLS::GnuTLS)
psctl_library(s3 USES base)
psctl_library(metrics USES base)
psctl_library(settings USES base LINKS PkgConfig::toml)
psctl_library(blocks USES settings)
psctl_library(job USES plugin blocks)
psctl_library(collective USES base LINKS GnuTLS::GnuTLS)
psctl_library(features USES job LINKS FastFloat::fast_float)
psctl_library(formats USES features LINKS ZLIB::ZLIB PkgConfig::zstd PkgConfig::simdjson)
psctl_library(input USES formats collective)
psctl_library(table USES plugin)
psctl_library(plugin_tools USES job LINKS nlohmann_json::nlohmann_json)
# Whichever compiler builds psctl, the OpenMP that it tells to use one thread must be oneDNN's.
psctl_library(device USES collective LINKS ${DNNL_LIBRARY} gomp)
psctl_library(batch USES features table)
psctl_library(graph USES batch device)
psctl_library(ops USES graph)
psctl_library(model USES ops metrics LINKS nlohmann_json::nlohmann_json)
psctl_library(init USES formats)
psctl_library(checkpoint USES input model LINKS protobuf::libprotobuf-lite)
psctl_library(migrate USES checkpoint LINKS FastFloat::fast_float)
psctl_library(saved_model USES checkpoint)
psctl_library(inference USES saved_model)
psctl_library(export USES inference LINKS nlohmann_json::nlohmann_json onnx_messages)
psctl_library(serving USES inference http LINKS PkgConfig::sodium nlohmann_json::nlohmann_json)
psctl_library(store USES migrate saved_model rpc)
psctl_library(membership USES job table rpc)
psctl_library(ps USES membership store)
psctl_library(ranks USES membership store)
psctl_library(cluster USES ps http)
psctl_library(client TYPE SHARED USES ps)
psctl_library(report USES cluster inference LINKS nlohmann_json::nlohmann_json)
psctl_library(publish USES report export)
psctl_library(html_report USES report LINKS PkgConfig::sodium)
psctl_library(train USES publish ranks)

# These are linked without the rest of their folders, by psctl_devices or by the client library, so
# that those need no oneDNN, and psctl_devices no GnuTLS.
set_source_files_properties(collective/collective.cc job/job.cc device/multiply.cc
  graph/net_shape.cc batch/step.cc ps/channel.cc ps/row_traffic.cc membership/membership_client.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/client/exports.map)
target_include_directories(psctl_client PUBLIC client/include)
target_link_options(psctl_client PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
set_target_properties(psctl_client PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(bundled_plugins psctl_client)
install(TARGETS psctl_client DESTINATION lib)
psctl_ship(share/psctl export export/onnx/*.py)
psctl_ship(include client/include client/include/psctl/*)
psctl_ship(lib/python3/dist-packages client/python client/python/*.py
           client/python/py.typed)
psctl_ship(share/psctl client client/examples/*.py client/examples/*.toml)
configure_file(client/psctl_client.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/psctl_client.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/psctl_client.pc DESTINATION lib/pkgconfig)

# Modules are loaded at run time, so that psctl starts on a machine without MPI or CUDA.
function(psctl_module name)
  add_library(${name}_module MODULE ${ARGN})
  target_include_directories(${name}_module PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${name}_module PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/psctl/modules)
  install(TARGETS ${name}_module DESTINATION lib/psctl/modules)
  add_dependencies(bundled_plugins ${name}_module)
endfunction()

option(PSCTL_MPI "Build the MPI module, if Open MPI is found" ON)
pkg_check_modules(mpi IMPORTED_TARGET ompi-c)
if(PSCTL_MPI AND mpi_FOUND)
  psctl_module(mpi collective/modules/mpi.cc)
  target_compile_definitions(mpi_module PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(mpi_module PRIVATE PkgConfig::mpi)
  if(PSCTL_SANITIZE MATCHES address)
    # Keeps it loaded, so that tests/lsan.supp can name it.
    target_link_libraries(mpi_module PRIVATE -Wl,--no-as-needed pmix)
  endif()
elseif(PSCTL_MPI)
  message(WARNING "Open MPI is missing, so this psctl will not run under mpirun")
endif()

include(html_report/page.cmake)
include(formats/modules/parquet.cmake)
include(s3/modules/s3.cmake)
include(device/modules/cuda.cmake)
include(python/python.cmake)
