# Defines Stackbeat::stackbeat, the shared library, and Stackbeat::stackbeat_static.
if(TARGET Stackbeat::stackbeat)
  return()
endif()
get_filename_component(_stackbeat_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Stackbeat::stackbeat SHARED IMPORTED)
set_target_properties(Stackbeat::stackbeat PROPERTIES
  IMPORTED_LOCATION "${_stackbeat_prefix}/lib/libstackbeat.so"
  IMPORTED_NO_SONAME TRUE
  INTERFACE_INCLUDE_DIRECTORIES "${_stackbeat_prefix}/include")

add_library(Stackbeat::stackbeat_static STATIC IMPORTED)
set_target_properties(Stackbeat::stackbeat_static PROPERTIES
  IMPORTED_LOCATION "${_stackbeat_prefix}/lib/libstackbeat.a"
  INTERFACE_LINK_LIBRARIES "pthread;dl;rt;m"
  INTERFACE_INCLUDE_DIRECTORIES "${_stackbeat_prefix}/include")

unset(_stackbeat_prefix)
