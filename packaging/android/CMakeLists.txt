# libOpenCL.so for an app: the shim with only the front that talks to a host. See docs/android.md.
cmake_minimum_required(VERSION 3.18)
project(outboard C)

set(OUTBOARD_HOST "" CACHE STRING "The token that `outboard host` prints, to be built in")

if(ANDROID AND (ANDROID_PLATFORM_LEVEL LESS 28 OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8))
    message(FATAL_ERROR "Outboard needs minSdk 28, and abiFilters of arm64-v8a or x86_64.")
endif()

find_package(Python3 3.11 REQUIRED)
get_filename_component(source ../../src ABSOLUTE)
set(shim ${source}/outboard/driver/shim)

add_custom_command(
    OUTPUT entry_points.c vocabulary.h
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${source}
            ${Python3_EXECUTABLE} -B -m outboard.driver.shim.generate ${CMAKE_CURRENT_BINARY_DIR}
    DEPENDS ${shim}/generate.py ${source}/outboard/__init__.py
            ${source}/outboard/cl/signatures.py ${source}/outboard/protocol/shim.py
    VERBATIM)

add_library(OpenCL SHARED entry_points.c
    ${shim}/entry.c ${shim}/forward.c ${shim}/line.c ${shim}/orders.c ${shim}/dial.c ${shim}/blake2s.c)
target_include_directories(OpenCL PRIVATE ${shim} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(OpenCL PRIVATE BUILT_IN_TOKEN="${OUTBOARD_HOST}")
target_compile_options(OpenCL PRIVATE -fvisibility=hidden)
target_link_libraries(OpenCL PRIVATE ${CMAKE_DL_LIBS})
# Its threads outlive a dlclose, and newer phones have pages of 16 kB.
target_link_options(OpenCL PRIVATE -pthread LINKER:-Bsymbolic,-z,nodelete,-z,max-page-size=16384)
