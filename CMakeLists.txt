cmake_minimum_required(VERSION 3.22)
project(toolvm VERSION 0.1.0 LANGUAGES C)

option(TOOLVM_SANITIZE "Build the host side with ASan and UBSan" OFF)
option(TOOLVM_SANITIZE_THREADS "Build the host side with TSan, which needs TOOLVM_TESTS" OFF)
option(TOOLVM_TESTS "Build the tests and the benchmark" OFF)
option(TOOLVM_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  glib-2.0>=2.72 jansson yaml-0.1 sqlite3 libssl libcrypto libseccomp libarchive
  zlib libbrotlidec libzstd jose)

set(WARNINGS -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
  -Wwrite-strings -Wvla -Wno-missing-field-initializers)
# A newer compiler's warning must not stop someone who only installs.
if(NOT TOOLVM_TESTS)
  list(REMOVE_ITEM WARNINGS -Werror)
endif()
add_compile_options(${WARNINGS} -fstack-protector-strong -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)
add_compile_definitions(_GNU_SOURCE TV_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,-z,relro,-z,now)
if(TOOLVM_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The compiler is much quicker so, and a report needs only line numbers.
  add_compile_options(-O1 -g1)
  add_link_options(-fsanitize=address,undefined)
elseif(TOOLVM_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread -O1 -g1)
  add_link_options(-fsanitize=thread)
else()
  add_compile_options($<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE$<SEMICOLON>-D_FORTIFY_SOURCE=2>)
endif()
if(TOOLVM_FUZZ)
  # To clang 14, a variable that is there only for its cleanup is unused.
  add_compile_options(-fsanitize=fuzzer-no-link -Wno-unused-variable)
endif()

# Debian 13 ships llhttp as a library, which is always strict. Debian 12 has its C sources.
find_library(LLHTTP_ARCHIVE libllhttp.a)
if(LLHTTP_ARCHIVE)
  add_library(llhttp INTERFACE)
  target_link_libraries(llhttp INTERFACE ${LLHTTP_ARCHIVE})
else()
  find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
  find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp NO_DEFAULT_PATH REQUIRED)
  add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
  target_compile_options(llhttp PRIVATE -w)
endif()

file(GLOB WIRE_SOURCES CONFIGURE_DEPENDS wire/*.c)
file(GLOB_RECURSE HOST_SOURCES CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM HOST_SOURCES ${CMAKE_SOURCE_DIR}/src/cli/main.c)

add_library(toolvm_core STATIC ${HOST_SOURCES} ${WIRE_SOURCES})
target_include_directories(toolvm_core PUBLIC src .)
target_compile_options(toolvm_core PRIVATE -Wa,-I${CMAKE_SOURCE_DIR},-I${CMAKE_BINARY_DIR})
target_link_libraries(toolvm_core PUBLIC llhttp PkgConfig::LIBRARIES Threads::Threads m)

add_subdirectory(guest)
add_dependencies(toolvm_core guest_agent)
set_source_files_properties(src/vm/initrd.c PROPERTIES OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/agent)

# The compiler does not report what a source embeds.
file(GLOB EMBEDDED CONFIGURE_DEPENDS guest/hosted/*.* guest/template/*.sh guest/toolset/*.py
  src/image/recipes/*.sh)
set_source_files_properties(src/image/recipe.c src/servers/install.c src/servers/install_packages.c
  src/gate/templates/acts.c src/sandbox/toolset_driver.c src/servers/kit.c
  PROPERTIES OBJECT_DEPENDS "${EMBEDDED}")
file(GLOB PAGE CONFIGURE_DEPENDS src/doors/console/page/*)
set_source_files_properties(src/doors/console/files.c PROPERTIES OBJECT_DEPENDS "${PAGE}")

add_executable(toolvm src/cli/main.c)
target_link_libraries(toolvm PRIVATE toolvm_core)
# Leaves out the libraries of src/base/late.h.
target_link_options(toolvm PRIVATE -Wl,--as-needed)
install(TARGETS toolvm)
install(CODE "execute_process(COMMAND \"$<TARGET_FILE:toolvm>\" manual
  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/man/man1\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES completions/toolvm.bash DESTINATION share/bash-completion/completions RENAME toolvm)
install(FILES completions/toolvm.fish DESTINATION share/fish/vendor_completions.d)
install(FILES completions/toolvm.zsh DESTINATION share/zsh/site-functions RENAME _toolvm)

if(TOOLVM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
