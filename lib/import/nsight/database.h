/* Reads the tables of an SQLite file, whichever of its tables and columns an export happens to have.
 *
 * The first failure is kept, and every later call then finds no rows. So callers check once, at the end. */
#ifndef TG_IMPORT_NSIGHT_DATABASE_H
#define TG_IMPORT_NSIGHT_DATABASE_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct tg_database {
    sqlite3 *connection;
    char failure[256]; /* It is empty while all is well. */
};

/* Opens the file read-only, and writes nothing beside it. It must be closed after a failure too. */
void tg_database_open(struct tg_database *database, const char *path);
void tg_database_close(struct tg_database *database);

bool tg_database_has(struct tg_database *database, const char *table);

/* Prepares a query, or returns NULL if the table is absent. `columns` has spaces between the names. A column
 * that the table lacks is a failure if it comes before the word "|", and reads as NULL if it comes after.
 * `clause` follows the table's name. */
sqlite3_stmt *tg_database_select(struct tg_database *database, const char *table, const char *columns,
                                 const char *clause);

/* Moves to the next row. After the last one it frees the query, and returns false. The query may be NULL. */
bool tg_database_next(struct tg_database *database, sqlite3_stmt *query);

/* Runs a query again with this value as its parameter, and returns whether that finds a row. */
bool tg_database_find(struct tg_database *database, sqlite3_stmt *query, int64_t value);

static inline int64_t tg_column_integer(sqlite3_stmt *query, int column, int64_t if_null)
{
    int64_t value = sqlite3_column_int64(query, column);
    return value == 0 && sqlite3_column_type(query, column) == SQLITE_NULL ? if_null : value;
}

/* Returns "" for NULL. The text lasts until the next row. */
static inline const char *tg_column_text(sqlite3_stmt *query, int column)
{
    const char *text = (const char *)sqlite3_column_text(query, column);
    return text ? text : "";
}

#endif
