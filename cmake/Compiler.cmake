# Warnings, hardening and sanitizers.
add_compile_definitions(_GNU_SOURCE)
set(BERTH_WARNINGS -Wall -Wextra -Werror -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
    -Wundef -Wvla -Wwrite-strings -Wno-missing-field-initializers)
add_compile_options(-fstack-protector-strong -fno-omit-frame-pointer "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(LINKER:-z,relro,-z,now LINKER:--as-needed)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported()

# Assertions stay on in every build.
set(CMAKE_C_FLAGS_RELEASE "-O2")

# Some compilers, and some packagers' flags, set _FORTIFY_SOURCE themselves. Defining it again would be an error, and
# replacing it could lower it. So a level of 2 or more stays. It is asked each time, because the flags can change.
include(CheckCSourceCompiles)
unset(BERTH_ALREADY_FORTIFIED CACHE)
set(CMAKE_REQUIRED_FLAGS ${CMAKE_C_FLAGS_RELEASE})
check_c_source_compiles("int main(void) { _Static_assert(_FORTIFY_SOURCE >= 2, \"\"); }" BERTH_ALREADY_FORTIFIED)
unset(CMAKE_REQUIRED_FLAGS)
if(NOT BERTH_ALREADY_FORTIFIED)
  string(APPEND CMAKE_C_FLAGS_RELEASE " -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
endif()

set(BERTH_SANITIZERS "")
if(BERTH_SANITIZE OR BERTH_FUZZ)
  set(BERTH_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()
if(BERTH_FUZZ)
  list(APPEND BERTH_SANITIZERS -fsanitize=fuzzer-no-link)
endif()

function(berth_compile_strictly target)
  target_compile_options(${target} PRIVATE ${BERTH_WARNINGS} ${BERTH_SANITIZERS})
  target_link_options(${target} PRIVATE ${BERTH_SANITIZERS})
endfunction()
