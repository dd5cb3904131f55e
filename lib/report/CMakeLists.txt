add_library(tg_report STATIC
  diff_output.c folding_note.c gpus.c heat.c job_sentences.c notices.c page.c page_data.c page_string.c page_traffic.c phrases.c
  sentences.c surroundings.c verdict_json.c verdict_text.c worst_step.c
  cause_json.c cause_sentences.c page_flames.c training.c alert_list.c page_run.c
  hang/dumps.c hang/json.c hang/stacks.c hang/text.c hang/words.c
  summary/json.c summary/layout.c summary/mpi_json.c summary/mpi_tables.c summary/tables.c)
target_link_libraries(tg_report PUBLIC tg_verdict tg_summary tg_hang tg_output PRIVATE tg_import)
set_source_files_properties(page.c PROPERTIES
  COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
  OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/page.css;${CMAKE_CURRENT_SOURCE_DIR}/page.js;${CMAKE_CURRENT_SOURCE_DIR}/page_flames.js;${CMAKE_CURRENT_SOURCE_DIR}/page_run.js")
