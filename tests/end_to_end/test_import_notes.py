"""The notes on an accelerator that is not understood, and on a kernel that covers its successors."""

import pytest
from importing import run_import, save
from profiles import DATA, host, kernel, launch, needs_samples

UNKNOWN = "is of an accelerator that is not understood"
AS_COMPUTE = "of its 1 kernel, any that communicate may count as compute, unless --comm-kernels names them"


def notes(job, events):
    save(job, "in/rank0.json", events)
    return [
        line.partition("in/rank0.json: note: ")[2] for line in run_import(job).splitlines() if "note" in line
    ]


def described(what, **args):
    return {"ph": "M", "name": what, "pid": 0, "tid": 0, "args": args}


def on_device(name, category, **args):
    return host(name, 50, 5, category, **args) | {"pid": 0}


@pytest.mark.parametrize(
    ("sign", "told"),
    [
        (host("urEnqueueKernelLaunch", 0, 2, "xpu_runtime"), 'the category "xpu_runtime"'),
        (host("cnInvokeKernel", 0, 2, "mlu_runtime"), 'the category "mlu_runtime"'),
        (host("launch", 0, 2, "privateuse1_driver"), 'the category "privateuse1_driver"'),
        (host("hcclSend", 0, 2, "hpu_op"), 'the category "hpu_op"'),
        (launch(1, 0, name="musaLaunchKernel"), 'the call "musaLaunchKernel"'),
        (described("process_labels", labels="XPU 0"), 'the device "XPU 0"'),
    ],
)
def test_kernels_of_an_unknown_accelerator(job, sign, told):
    assert notes(job, [sign, kernel("xcclAllReduce", 1, 10, 20)]) == [f"{told} {UNKNOWN}; {AS_COMPUTE}"]


@pytest.mark.parametrize(
    ("events", "told"),
    [
        (
            [described("process_name", name="/device:TPU:0"), on_device("work", "")],
            'the device "/device:TPU:0"',
        ),
        ([described("process_labels", labels="GPU 0"), on_device("work", "npu_task")], 'the device "GPU 0"'),
        ([on_device("work", "npu_task", device=0, stream=1)], 'the category "npu_task"'),
    ],
)
def test_device_events_that_count_as_the_hosts(job, events, told):
    left_out = 'GPU time leaves out 1 device event, such as "work", taken for the host\'s'
    assert notes(job, [host("step", 0, 100), *events]) == [f"{told} {UNKNOWN}; {left_out}"]


def test_what_is_known_gets_no_note(job):
    events = [described("process_labels", labels="GPU 0"), on_device("counters", "cuda_profiler_range")]
    events += [launch(1, 0, name="hipExtModuleLaunchKernel"), launch(2, 3, name="cuLaunchKernel")]
    events += [described("process_name", name="/device:CPU:0") | {"pid": 4000}, host("load", 0, 9, "my_own")]
    assert notes(job, [*events, kernel("gemm", 1, 10, 20)]) == []


def test_a_kernel_that_covers_its_successors(job):
    events = [
        kernel("wrong", 1, 0, 5000),
        kernel("a", 2, 100, 50),
        kernel("b", 3, 200, 50, category="gpu_memcpy"),
    ]
    events += [kernel("also wrong", 4, 6000, 300), kernel("c", 5, 6200, 10)]
    assert notes(job, events) == [
        'the kernel "wrong" of 5.0 ms covers 2 later events on its own stream, '
        "so its end time is probably wrong; with 2 such kernels, GPU time may be up to 5.0 ms too high"
    ]


@pytest.mark.parametrize(
    "second",
    [
        pytest.param(kernel("b", 2, 10, 105), id="dependent launch"),
        pytest.param(kernel("b", 1, 10, 20), id="one graph launch"),
        pytest.param(kernel("b", 2, 98, 1), id="rounding"),
        pytest.param(kernel("b", 2, 10, 20, stream=8), id="another stream"),
        pytest.param(kernel("b", 2, 10, 20, device=1), id="another device"),
    ],
)
def test_kernels_that_may_overlap(job, second):
    assert notes(job, [kernel("a", 1, 0, 100), second]) == []


@needs_samples
@pytest.mark.parametrize("family", ["kineto", "gloo", "megatron"])
def test_real_files_get_neither_note(job, family):
    folders = [path for path in (DATA / family).iterdir() if any(path.rglob("*.json*")) and path.is_dir()]
    assert len(folders) >= 3
    for folder in folders:
        said = run_import(job, folder)
        assert "accelerator" not in said and "covers" not in said
