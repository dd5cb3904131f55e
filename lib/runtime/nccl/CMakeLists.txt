tg_add_source(FILES communicators.c kernels.c nccl.c EXPORTS ncclProfiler_v4)
