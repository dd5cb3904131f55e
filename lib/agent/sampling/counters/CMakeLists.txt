target_sources(tg_agent PRIVATE
  cgroup.c cores.c devices.c gpus.c infiniband.c neighbours.c nvml.c proc.c rows.c usage.c)
target_link_libraries(tg_agent PRIVATE ${CMAKE_DL_LIBS})
