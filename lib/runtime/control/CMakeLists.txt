# The agent and the command link this too, since it is what they share with the traced process.
add_library(tg_control STATIC
  call_names.c capture_plan.c control.c control_file.c delivery_plan.c helper_entry.c helpers.c injection.c
  late_sources.c live_state.c live_threads.c losses.c messages.c monitored_gpu.c reentry.c rendezvous.c site_profiler.c sources.c
  states.c step_requests.c window_lock.c window_step.c windows.c)
target_link_libraries(tg_control PUBLIC tg_core)
