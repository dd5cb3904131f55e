#include "import/chrome/stream.h"

#include "import/chrome/parser.h"
#include "import/chrome/timeline.h"

static int64_t interpret(const struct tg_chrome_stream *stream, struct tg_document *document)
{
    struct tg_execution_trace execution = {.options = stream->options, .follows_storages = true};
    if (stream->execution_path && !tg_execution_trace_read(&execution, stream->execution_path)) {
        tg_execution_trace_free(&execution);
        execution = (struct tg_execution_trace){0};
    }
    struct tg_import_task task = {.sink = stream->sink};
    bool valid = tg_interpret_document(document, &execution, &task, &(bool){false});
    int64_t lost = 0;
    for (size_t i = 0; i < task.rank_traces.count; i++)
        for (int loss = 0; loss < TG_LOSS_COUNT; loss++)
            lost += task.rank_traces.items[i].lost[loss];
    tg_rank_traces_free(&task.rank_traces);
    tg_execution_trace_free(&execution);
    return valid ? lost : TG_NONE;
}

int64_t tg_stream_chrome_trace(const struct tg_chrome_stream *stream)
{
    struct tg_document document;
    tg_document_start(&document, stream->path, stream->scratch_folder);
    document.options = stream->options;
    int64_t lost = tg_parse_document(&document) ? interpret(stream, &document) : TG_NONE;
    tg_document_free(&document);
    return lost;
}
