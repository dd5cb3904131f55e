add_library(tg_output STATIC gzip.c json.c json_check.c output.c)
target_link_libraries(tg_output PUBLIC tg_work m PRIVATE tg_deflate)
