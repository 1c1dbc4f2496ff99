# The Mandelbrot set as a library for an app, and as a command for `adb shell`.
cmake_minimum_required(VERSION 3.18)
project(mandelbrot C)

set(OPENCL_HEADERS "" CACHE PATH "The folder that holds CL/cl.h")
add_subdirectory(../../packaging/android outboard)

add_library(mandelbrot SHARED mandelbrot.c)
target_include_directories(mandelbrot PRIVATE ${OPENCL_HEADERS})
target_link_libraries(mandelbrot PRIVATE OpenCL)
if(ANDROID)
    target_sources(mandelbrot PRIVATE jni.c)
endif()

add_executable(draw draw.c)
target_link_libraries(draw mandelbrot)
