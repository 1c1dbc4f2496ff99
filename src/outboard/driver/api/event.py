"""Events and profiling."""

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import host, lock
from outboard.driver.api.base import Handles, counted, entry, given, queried, require, unlocked
from outboard.driver.host import sint, uint, ulong, word
from outboard.driver.objects import sharing
from outboard.driver.objects.base import Table
from outboard.driver.objects.context import contexts
from outboard.driver.objects.event import Event, events
from outboard.driver.objects.queue import wait
from outboard.driver.pool import pool

_STAMPS = Table(
    cl.INVALID_VALUE,
    {
        cl.PROFILING_COMMAND_QUEUED: "queued",
        cl.PROFILING_COMMAND_SUBMIT: "submit",
        cl.PROFILING_COMMAND_START: "start",
        cl.PROFILING_COMMAND_END: "end",
        cl.PROFILING_COMMAND_COMPLETE: "end",
    },
)


def _poll(event: Event) -> bytes:
    if event.status == cl.COMPLETE and not sharing.is_behind():
        return sint(cl.COMPLETE)
    # Polling need not flush, but programs count on it.
    lock.acquire()
    try:
        pool.flush()
        if event.status <= cl.COMPLETE:
            wait(event)
        return sint(event.visible_status())
    finally:
        lock.release()


counted("Event", events)
queried(
    "clGetEventInfo",
    events,
    {
        cl.EVENT_COMMAND_QUEUE: lambda event: word(event.queue.handle if event.queue else 0),
        cl.EVENT_CONTEXT: lambda event: word(event.context.handle),
        cl.EVENT_COMMAND_TYPE: lambda event: uint(event.kind),
        cl.EVENT_REFERENCE_COUNT: lambda event: uint(event.references),
        cl.EVENT_COMMAND_EXECUTION_STATUS: _poll,
    },
)


@unlocked("clGetEventProfilingInfo")
def get_profiling_info(handle: int, question: int) -> bytes:
    event = events[handle]
    stamp = _STAMPS[question]
    if event.stamps is None or event.status != cl.COMPLETE:
        raise CLError(cl.PROFILING_INFO_NOT_AVAILABLE)
    return ulong(getattr(event.stamps, stamp))


@entry("clWaitForEvents")
def wait_for_events(handles: Handles) -> None:
    awaited = [events[handle] for handle in given(handles)]
    for event in awaited:
        require(event.context is awaited[0].context, cl.INVALID_CONTEXT)
    for event in awaited:
        wait(event)
    failed = [event for event in awaited if event.status]
    for event in failed:
        if event.queue:
            event.queue.failure = 0  # This call reports it.
    require(not failed, cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)


@entry("clCreateUserEvent")
def create_user_event(handle: int) -> int:
    context = contexts[handle]
    return Event(context, None, cl.COMMAND_USER).publish(context)


@entry("clSetUserEventStatus")
def set_user_event_status(handle: int, status: int) -> None:
    event = events[handle]
    require(event.kind == cl.COMMAND_USER, cl.INVALID_EVENT)
    require(status <= cl.COMPLETE)
    require(event.status > cl.COMPLETE, cl.INVALID_OPERATION)
    event.set_status(status)
    pool.submitted()
    pool.flush()
    pool.wake()


@entry("clSetEventCallback")
def set_callback(handle: int, trigger: int, function: int, data: int) -> None:
    event = events[handle]
    require(function and trigger in (cl.SUBMITTED, cl.RUNNING, cl.COMPLETE))
    callback = host.function(function, "uintptr_t", "int32_t", "uintptr_t")

    def call_back(status: int) -> None:
        if status <= cl.COMPLETE:
            sharing.before_callback()
        callback(handle, status, data)

    event.add_callback(trigger, call_back)
