/* Steps through all rows of some tables and fetches each value, as a floor for importing them:
 *
 *     bare-scan DATABASE TABLE... */
#include <sqlite3.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    sqlite3 *database;
    if (argc < 3 ||
        sqlite3_open_v2(argv[1], &database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return 1;
    unsigned long long rows = 0, sum = 0;
    for (int table = 2; table < argc; table++) {
        char text[256];
        sqlite3_stmt *query;
        snprintf(text, sizeof text, "SELECT * FROM %s", argv[table]);
        if (sqlite3_prepare_v2(database, text, -1, &query, NULL) != SQLITE_OK)
            return 1;
        for (int columns = sqlite3_column_count(query); sqlite3_step(query) == SQLITE_ROW; rows++)
            for (int column = 0; column < columns; column++)
                sum += (unsigned long long)sqlite3_column_int64(query, column);
        sqlite3_finalize(query);
    }
    sqlite3_close(database);
    printf("%llu %llu\n", rows, sum);
    return 0;
}
