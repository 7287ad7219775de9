# The page's files, which psctl report joins into one. Chart.js is the system's, with its licence.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
find_file(CHART_JS_COPYRIGHT copyright PATHS /usr/share/doc/libjs-chart.js NO_DEFAULT_PATH REQUIRED)
set(page_files ${PROJECT_BINARY_DIR}/share/psctl/report)
configure_file(${CHART_JS} ${page_files}/chart.min.js COPYONLY)
configure_file(${CHART_JS_COPYRIGHT} ${page_files}/chart-copyright COPYONLY)
install(FILES ${page_files}/chart.min.js ${page_files}/chart-copyright
        DESTINATION share/psctl/report)
psctl_ship(share/psctl/report html_report/page html_report/page/*)
