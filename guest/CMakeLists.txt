# The agent is static and uses musl, so that it runs in any image. The host program embeds it.
find_program(MUSL_GCC musl-gcc REQUIRED)
file(GLOB AGENT_SOURCES CONFIGURE_DEPENDS *.c)
file(GLOB AGENT_INCLUDES CONFIGURE_DEPENDS *.h ../wire/*.h drivers/*.*)

# The kernel's headers come from the host's folders, searched last.
add_custom_command(OUTPUT ${CMAKE_BINARY_DIR}/agent
  COMMAND ${MUSL_GCC} -std=gnu17 -O2 -static -s ${WARNINGS} -D_GNU_SOURCE -I${CMAKE_SOURCE_DIR}
    -Wa,-I${CMAKE_SOURCE_DIR}
    -idirafter /usr/include -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
    -o ${CMAKE_BINARY_DIR}/agent ${AGENT_SOURCES} ${WIRE_SOURCES}
  DEPENDS ${AGENT_SOURCES} ${WIRE_SOURCES} ${AGENT_INCLUDES}
  COMMENT "Building the guest agent")
add_custom_target(guest_agent DEPENDS ${CMAKE_BINARY_DIR}/agent)

# Never built: it gives the agent's sources their place in compile_commands.json.
add_library(guest_sources OBJECT EXCLUDE_FROM_ALL ${AGENT_SOURCES})
target_include_directories(guest_sources PRIVATE ..)
