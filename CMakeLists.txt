cmake_minimum_required(VERSION 3.25)
project(berth VERSION 0.2.0 DESCRIPTION "Warm pods for keys, tasks and cycles on Kubernetes" LANGUAGES C)

option(BERTH_TESTS "Build the unit tests and the example app" ON)
option(BERTH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BERTH_FUZZ "Build the libFuzzer targets; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Compiler.cmake)
include(cmake/Libraries.cmake)
include(cmake/Layers.cmake)

berth_layer(base LIBRARIES PkgConfig::uv PkgConfig::cjson PkgConfig::websockets PkgConfig::openssl m)
berth_layer(kube USES base LIBRARIES PkgConfig::curl PkgConfig::yaml)
berth_layer(informer USES base kube)
berth_layer(api USES base)
berth_layer(controller USES base kube informer api LIBRARIES llhttp)
berth_layer(gateway USES base kube informer api LIBRARIES llhttp)

set_source_files_properties(controller/handler/wrapper.c PROPERTIES
  OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/controller/handler/wrapper.sh)

file(GLOB cmd_sources CONFIGURE_DEPENDS cmd/*.c)
add_executable(berth ${cmd_sources})
target_compile_definitions(berth PRIVATE BERTH_VERSION="${PROJECT_VERSION}")
berth_use_all_layers(berth)

if(BERTH_TESTS)
  include(cmake/Tests.cmake)
endif()
include(cmake/Packaging.cmake OPTIONAL)
