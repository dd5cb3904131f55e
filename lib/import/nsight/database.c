#include "import/nsight/database.h"

#include <stdio.h>
#include <string.h>

#include "core/array.h"
#include "core/text.h"

#define LONGEST_VALUE (16 << 20)

static bool check(struct tg_database *database, int result)
{
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE && !*database->failure)
        tg_copy_text(database->failure, sizeof database->failure, sqlite3_errmsg(database->connection));
    return !*database->failure;
}

void tg_database_open(struct tg_database *database, const char *path)
{
    /* An immutable file needs no locks, which parallel file systems often lack, and gets no journal. */
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (const char *at = path; *at; at++)
        sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*at);
    sqlite3_str_appendall(uri, "?immutable=1");
    char *text = sqlite3_str_finish(uri);
    if (!text)
        tg_out_of_memory();
    *database = (struct tg_database){0};
    int result = sqlite3_open_v2(text, &database->connection,
                                 SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3_free(text);
    if (!check(database, result))
        return;
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    check(database, sqlite3_exec(database->connection,
                                 "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON;"
                                 "SELECT count(*) FROM sqlite_master",
                                 NULL, NULL, NULL));
}

void tg_database_close(struct tg_database *database)
{
    for (sqlite3_stmt *query;
         database->connection && (query = sqlite3_next_stmt(database->connection, NULL));)
        sqlite3_finalize(query);
    sqlite3_close(database->connection);
}

/* This finds no view, so the file cannot make us run a query of its own. */
static bool has_column(struct tg_database *database, const char *table, const char *column)
{
    return !*database->failure && sqlite3_table_column_metadata(database->connection, NULL, table, column,
                                                                NULL, NULL, NULL, NULL, NULL) == SQLITE_OK;
}

bool tg_database_has(struct tg_database *database, const char *table)
{
    return has_column(database, table, NULL);
}

sqlite3_stmt *tg_database_select(struct tg_database *database, const char *table, const char *columns,
                                 const char *clause)
{
    if (!tg_database_has(database, table))
        return NULL;
    sqlite3_str *sql = sqlite3_str_new(database->connection);
    bool is_needed = true;
    const char *before = "SELECT ";
    char column[64];
    for (int length; sscanf(columns, "%63s%n", column, &length) == 1; columns += length) {
        if (strcmp(column, "|") == 0) {
            is_needed = false;
            continue;
        }
        bool is_present = has_column(database, table, column);
        if (is_needed && !is_present && !*database->failure)
            snprintf(database->failure, sizeof database->failure, "its table %s has no column %s", table,
                     column);
        sqlite3_str_appendf(sql, is_present ? "%s\"%w\"" : "%sNULL", before, column);
        before = ", ";
    }
    sqlite3_str_appendf(sql, " FROM %s %s", table, clause);
    char *text = sqlite3_str_finish(sql);
    if (!text)
        tg_out_of_memory();
    sqlite3_stmt *query = NULL;
    if (!*database->failure)
        check(database, sqlite3_prepare_v2(database->connection, text, -1, &query, NULL));
    sqlite3_free(text);
    return query;
}

static bool step(struct tg_database *database, sqlite3_stmt *query)
{
    if (!query || *database->failure)
        return false;
    int result = sqlite3_step(query);
    return check(database, result) && result == SQLITE_ROW;
}

bool tg_database_next(struct tg_database *database, sqlite3_stmt *query)
{
    if (step(database, query))
        return true;
    sqlite3_finalize(query);
    return false;
}

bool tg_database_find(struct tg_database *database, sqlite3_stmt *query, int64_t value)
{
    if (!query)
        return false;
    sqlite3_reset(query);
    sqlite3_bind_int64(query, 1, value);
    return step(database, query);
}
