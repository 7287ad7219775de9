file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.md)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
        DESTINATION share/doc/psctl)
install(FILES ${pages} report.png DESTINATION share/doc/psctl/man)

find_program(LOWDOWN lowdown)
if(NOT LOWDOWN)
  message(WARNING "lowdown is missing, so the manual will be installed as Markdown alone")
  set(pages)
endif()
foreach(page ${pages})
  string(REGEX MATCH "^(.*\\.([0-9]))\\.md$" _ ${page})
  set(folder share/man/man${CMAKE_MATCH_2})
  set(output ${PROJECT_BINARY_DIR}/${folder}/${CMAKE_MATCH_1}.gz)
  add_custom_command(OUTPUT ${output} DEPENDS ${page} render.sh
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/render.sh ${LOWDOWN} ${PROJECT_VERSION}
            ${CMAKE_CURRENT_SOURCE_DIR}/${page} ${output} VERBATIM)
  install(FILES ${output} DESTINATION ${folder})
  list(APPEND outputs ${output})
endforeach()
add_custom_target(man_pages ALL DEPENDS ${outputs})
