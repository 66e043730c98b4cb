# CPack runs this on the installed tree before it packs it, to follow Debian's customs.
if(CPACK_GENERATOR STREQUAL "DEB")
  # chmod, since the folders have the umask of the one who packs.
  execute_process(COMMAND sh -ec "gzip -9n share/man/man1/mtsched.1
                                  cp share/doc/mtsched/LICENSE share/doc/mtsched/copyright
                                  chmod -R u=rwX,go=rX ."
                  WORKING_DIRECTORY ${CPACK_TEMPORARY_DIRECTORY}/usr
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
