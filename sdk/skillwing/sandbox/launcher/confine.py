"""Confines this process and all that it starts, for good."""

import ctypes
import errno
import os
import socket
import stat
from pathlib import Path
from typing import Any

import pyseccomp as seccomp
from landlock import FSAccess, Ruleset
from pyseccomp import EQ, MASKED_EQ, NE, Arg

from .. import folders
from .broker import FILE_CALLS, PROCESS_CALLS

# Landlock does not cover these, and each reaches something outside.
_DENIED = """
    utime utimes futimesat setpriority ioprio_set inotify_add_watch
    shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open
    mq_unlink add_key request_key keyctl perf_event_open bpf userfaultfd syslog
"""
# Programs fall back from these to calls that the filter can read.
_ABSENT = "io_uring_setup openat2 pidfd_send_signal memfd_create"
_NEWER_THAN_THESE_RULES = range(452, 512)
_ATTRIBUTES = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
_F_SETOWN, _F_SETOWN_EX = 8, 15
_IOCTLS = (0x8901, 0x8902, 0x40086602, 0x401C5820)  # Aim signals at a process; set file flags.
_ALLOCATING_IOCTLS = (0x40305828, 0x4030582A, 0x40305839)  # `fallocate` by other names.
_IDLE_DISK_CLASS = 3 << 13
_INT = 0xFFFFFFFF  # The kernel ignores the upper half of an int argument, so we must too.


def confine(order: dict[str, Any], writable: list[str], full: list[str]) -> int:
    """Returns the descriptor on which the supervisor is asked about the brokered calls."""
    _lower_disk_priority()
    _drop_capabilities()
    _restrict_files(order["read"], [*writable, *order["devices"]], full)
    return _restrict_calls(order["network"])


def _lower_disk_priority() -> None:
    """Where this fails, the niceness still sets a lower one than ours."""
    ioprio_set = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "ioprio_set")
    ctypes.CDLL(None).syscall(ioprio_set, 1, 0, _IDLE_DISK_CLASS)


def _drop_capabilities() -> None:
    """Root keeps its id but loses its powers. No exec brings them back, after `no_new_privs`."""
    header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, none):
        raise OSError(ctypes.get_errno(), "capabilities cannot be dropped")


def _restrict_files(read: list[str], write: list[str], full: list[str]) -> None:
    rules = Ruleset()
    reading = FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR
    deleting = reading | FSAccess.REMOVE_FILE | FSAccess.REMOVE_DIR
    for paths, access in ((read, reading), (full, deleting), (write, FSAccess.all())):
        for path in paths:
            # Never through a link: another command can put one in the place of a new home.
            descriptor = folders.open_path(Path(path), os.O_PATH)
            is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
            rights = access if is_folder else access & FSAccess.all_file()
            rules.allow(f"/proc/self/fd/{descriptor}", rules=rights)
            os.close(descriptor)
    rules.apply()


def _restrict_calls(network: bool) -> int:
    rules, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for code, calls in (
        (0, ("chown", "fchown", "lchown", "fchownat")),  # No effect. Root's tar always tries.
        (errno.EPERM, _DENIED.split()),
        (errno.ENOSYS, [*_ABSENT.split(), *_NEWER_THAN_THESE_RULES]),
        (errno.ENOTSUP, _ATTRIBUTES.split()),  # An access list is a mode by another name.
    ):
        for call in calls:
            rules.add_rule(seccomp.ERRNO(code), call)
    if network:  # Even then no Unix sockets, behind which are Docker and the session bus.
        rules.add_rule(refuse, "socket", Arg(0, seccomp.GT, socket.AF_INET6))
        for family in set(range(socket.AF_INET6)) - {socket.AF_INET}:
            rules.add_rule(refuse, "socket", Arg(0, EQ, family))
    else:
        rules.add_rule(refuse, "socket")
    # One end of a datagram pair can be pointed at any socket's path.
    rules.add_rule(refuse, "socketpair", Arg(1, MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM))
    for call, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):  # Before Linux 6.2, Landlock let these truncate.
            truncates = Arg(flags, MASKED_EQ, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode)
            rules.add_rule(refuse, call, truncates)
    ioctls = (*_IOCTLS, *_ALLOCATING_IOCTLS)
    for call, requests in (("fcntl", (_F_SETOWN, _F_SETOWN_EX)), ("ioctl", ioctls)):
        for request in requests:
            rules.add_rule(refuse, call, Arg(1, MASKED_EQ, _INT, request))
    for call in (*FILE_CALLS, "fallocate"):
        rules.add_rule(seccomp.NOTIFY, call)
    for call in PROCESS_CALLS:
        rules.add_rule(seccomp.NOTIFY, call, Arg(0, NE, 0))  # 0 is the caller, or its group.
    rules.load()
    return int(seccomp._libseccomp.seccomp_notify_fd(rules._filter))  # It has no public accessor.
