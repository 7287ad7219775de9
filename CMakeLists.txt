cmake_minimum_required(VERSION 3.25)
project(psctl VERSION 0.1.0 LANGUAGES C CXX)

option(PSCTL_TESTS "Build the tests and benchmarks" ON)
option(PSCTL_WERROR "Treat warnings as errors" OFF)
# Headers cost the compiler and the linter more than the code does, so files go eight at a time.
# The names in a folder's unnamed namespaces must therefore differ.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(PSCTL_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Without errno and traps to honour, loops with square roots and comparisons can be vectorised.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -fno-math-errno -fno-trapping-math
                    -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in plain std::string code (its bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(PSCTL_WERROR)
  add_compile_options(-Werror)
endif()
if(PSCTL_SANITIZE)
  add_compile_options(-fsanitize=${PSCTL_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PSCTL_SANITIZE})
endif()

# A package must not take its folders' permissions from the umask of whoever builds it.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# Installs the files that match the patterns, as DESTINATION/their path below BASE. The build tree
# gets them too, in the same places, so a psctl that was never installed is as complete.
function(psctl_ship destination base)
  get_filename_component(base ${base} ABSOLUTE)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${base} ${ARGN})
  foreach(name ${names})
    configure_file(${base}/${name} ${PROJECT_BINARY_DIR}/${destination}/${name} COPYONLY)
    get_filename_component(folder ${destination}/${name} DIRECTORY)
    install(FILES ${base}/${name} DESTINATION ${folder})
  endforeach()
endfunction()

psctl_ship(share/psctl/configs configs configs/*)
psctl_ship(share/psctl/data data data/*)
add_subdirectory(plugins)
add_subdirectory(engine)
add_subdirectory(cli)
add_subdirectory(man)
if(PSCTL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "psctl developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "trains click-through-rate models with large sparse embeddings")
set(CPACK_PACKAGE_DESCRIPTION "One binary and one TOML file, with a parameter server inside.
It comes with accessor and optimizer plugins, the headers to write others, and a Python package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDAToolkit_LIBRARY_DIR})
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "cmake, g++, make")  # To build plugins.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, man-db, openmpi-bin, pkg-config, python3-numpy")
include(CPack)
