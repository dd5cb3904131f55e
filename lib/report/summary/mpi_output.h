/* Presents the parts of a summary that are about MPI: the time in it, the messages and the files. json.c and
 * tables.c put them among the others. */
#ifndef TG_REPORT_SUMMARY_MPI_OUTPUT_H
#define TG_REPORT_SUMMARY_MPI_OUTPUT_H

#include "analysis/summary/summary.h"
#include "export/output/json.h"

/* Each adds its keys to the object that is open. */
void tg_write_mpi_of_rank(struct tg_json *json, const struct tg_rank_summary *rank);
void tg_write_mpi_of_job(struct tg_json *json, const struct tg_summary *summary);

/* Returns whether it printed anything. */
bool tg_print_mpi_tables(const struct tg_summary *summary);

#endif
