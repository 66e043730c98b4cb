# Compiles a file's bytes into a target, as `const unsigned char NAME[]`, which ends with an extra
# NUL, and `const size_t NAME_size`.
function(embed_file target name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <stddef.h>
const unsigned char ${name}[] = {${bytes}0};
const size_t ${name}_size = sizeof ${name} - 1;
")
  target_sources(${target} PRIVATE ${source})
endfunction()
