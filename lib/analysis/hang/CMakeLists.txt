add_library(tg_hang STATIC
  communicators.c cycles.c diagnosis.c endpoints.c exchange.c state.c survey.c)
target_link_libraries(tg_hang PUBLIC tg_control tg_store)
