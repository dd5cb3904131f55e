tg_add_source(FILES builtins.c gloo.c observer.c phases.c record_function.c source.c startup.c steps.c)
target_compile_definitions(tracegather PRIVATE TG_STARTUP_FOLDER="${TG_STARTUP_FOLDER}")
