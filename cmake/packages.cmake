# The targets `package`, which makes a .deb, and `package_source`, which makes a source archive.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME mtsched-${PROJECT_VERSION})
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_VENDOR "The mtsched authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, python3-cloudpickle")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "mtsched runs many serial programs, workflows and MPI programs inside one
batch allocation. It needs no server, and continues a run that was cut short.")

set(CPACK_MTSCHED_SOURCE ${PROJECT_SOURCE_DIR})
set(CPACK_MTSCHED_MPIEXEC ${MPIEXEC_EXECUTABLE})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/while_packing.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish_deb.cmake)
include(CPack)
