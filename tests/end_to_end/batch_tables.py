"""Finds a batch's rows in a trace of format 2 with stock h5py, as docs/format.md says."""

import h5py


def committed(trace, index):
    """Returns the rows of an index of batches that may be read, even while the trace is being written."""
    commit = [row for row in trace["commits"][-2:] if row["file_size"]][-1]
    return trace[index][: commit[index]]


def storage(trace, batch, table):
    """Returns a dataset of whole rows, or a group with a dataset for each column."""
    return trace[table][str(batch[f"{table}_chunk"])]


def span(batch, table):
    first = int(batch[f"{table}_first"])
    return slice(first, first + int(batch[f"{table}_count"]))


def columns(trace, batch, table):
    """Returns the stored values of the batch's rows, by column."""
    stored = storage(trace, batch, table)
    if isinstance(stored, h5py.Group):
        return {name: dataset[span(batch, table)] for name, dataset in stored.items()}
    rows = stored[span(batch, table)]
    return {name: rows[name] for name in rows.dtype.names}


def replace(trace, batch, table, name, values):
    stored = storage(trace, batch, table)
    if isinstance(stored, h5py.Group):
        stored[name][span(batch, table)] = values
    else:
        rows = stored[span(batch, table)]
        rows[name] = values
        stored[span(batch, table)] = rows


def first_chunks(trace, batch, table):
    """Returns where in the file each dataset has the batch's first chunk. A chunk of zeros is not stored."""
    stored = storage(trace, batch, table)
    datasets = stored.values() if isinstance(stored, h5py.Group) else [stored]
    chunks = [dataset.id.get_chunk_info_by_coord((span(batch, table).start,)) for dataset in datasets]
    return [chunk for chunk in chunks if chunk.size]
