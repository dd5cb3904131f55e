/* Whatever the files hold, `hang` either refuses them as dumps or prints a diagnosis that is consistent. In
 * the data, a line of "--" ends one rank's file and begins the next. */
#include <stdio.h>
#include <string.h>

#include "analysis/hang/diagnose.h"
#include "fuzz_import.h"
#include "import/flight_recorder/folder.h"
#include "report/hang/output.h"

#define SEPARATOR "\n--\n"

enum {
    MAX_FILES = 4,
    MAX_WORLD_SIZE = 4096, /* A larger world only makes a run slow. */
};

static void write_dumps(const char *folder, const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;
    for (int rank = 0; rank < MAX_FILES && data < end; rank++) {
        const uint8_t *separator = memmem(data, (size_t)(end - data), SEPARATOR, strlen(SEPARATOR));
        size_t length = (size_t)((separator ? separator : end) - data);
        FILE *file = fopen(tg_path_format("%s/dump_%d", folder, rank).text, "w");
        if (!file || fwrite(data, 1, length, file) != length || fclose(file) != 0)
            abort();
        data = separator ? separator + strlen(SEPARATOR) : end;
    }
}

static void diagnose(const struct tg_snapshot *snapshot)
{
    struct tg_diagnosis diagnosis;
    tg_diagnose_hang(&diagnosis, snapshot);
    for (size_t i = 0; i < diagnosis.culprits.count; i++) {
        int rank = diagnosis.culprits.items[i];
        if (diagnosis.is_waiting[rank] || !diagnosis.is_missing[rank] || diagnosis.doubts[rank])
            abort();
    }
    FILE *text = fopen("/dev/null", "w");
    struct tg_json json = {tg_output_open("/dev/null")};
    if (!text || !json.output)
        abort();
    tg_print_hang(text, &diagnosis);
    tg_write_hang(&json, &diagnosis);
    if (fclose(text) != 0 || !tg_output_close(json.output, true))
        abort();
    tg_diagnosis_free(&diagnosis);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *temporary = getenv("TMPDIR");
    struct tg_path folder = tg_path_format("%s/fuzz-dumps-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder.text))
        abort();
    write_dumps(folder.text, data, size);
    struct tg_snapshot snapshot;
    if (tg_read_dumps(&snapshot, folder.text)) {
        if (snapshot.world_size <= MAX_WORLD_SIZE)
            diagnose(&snapshot);
        tg_snapshot_close(&snapshot);
    }
    tg_remove_folder(folder.text);
    return 0;
}
