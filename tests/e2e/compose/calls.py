"""Prints how the kernel answers calls that Ringwall refuses, and then two that it allows."""

import ctypes
import errno
import os
import socket

libc = ctypes.CDLL(None, use_errno=True)
null = os.open("/dev/null", os.O_RDONLY)


def answer(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "works"


def ioctl(request):
    return answer(libc.ioctl(null, ctypes.c_ulong(request), 0))


TIOCSTI, TIOCLINUX, TIOCGWINSZ, CLONE_NEWUSER = 0x5412, 0x541C, 0x5413, 0x10000000
print(
    ioctl(TIOCSTI),
    ioctl(TIOCSTI | 1 << 32),
    ioctl(TIOCLINUX),
    answer(libc.socket(socket.AF_ALG, socket.SOCK_SEQPACKET, 0)),
    answer(libc.unshare(CLONE_NEWUSER)),
    ioctl(TIOCGWINSZ),
    answer(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)),
)
