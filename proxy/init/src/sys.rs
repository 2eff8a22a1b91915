//! Wraps the calls that rustix has no safe form of: signal masks and handlers, `fork` and the step
//! before `exec`, a new user namespace, and system calls that are made only to see them refused. All of init's
//! `unsafe` is here.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use libc::{c_int, c_long};
use rustix::process::Pid;

/// Makes the usual ending signals end init. A container's first process ignores them by default.
pub(crate) fn exit_on_interruption() {
    extern "C" fn exit_with_signal(signal: c_int) {
        // SAFETY: `_exit` may be called from a signal handler.
        unsafe { libc::_exit(128 + signal) }
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the handler has the type that `signal` expects, and touches no memory.
        unsafe {
            libc::signal(signal, exit_with_signal as extern "C" fn(c_int) as libc::sighandler_t)
        };
    }
}

/// Holds every signal back until [`Signals::next`] takes it.
pub(crate) struct Signals(libc::sigset_t);

impl Signals {
    /// Starts to hold signals back. It must be called when no other thread is running.
    pub(crate) fn hold() -> Self {
        let mut all = MaybeUninit::zeroed();
        // SAFETY: a set of zeros is a valid set, and both calls use only that set. An ignored
        // SIGCHLD, which can be inherited, would discard the command's exit code.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigfillset(all.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), ptr::null_mut());
            Self(all.assume_init())
        }
    }

    pub(crate) fn next(&self) -> io::Result<c_int> {
        let mut signal = 0;
        // SAFETY: both pointers come from live references.
        match unsafe { libc::sigwait(&self.0, &mut signal) } {
            0 => Ok(signal),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    /// Makes `command` start as a shell's job does: in a process group of its own, with no signal
    /// held back, and in the foreground of the terminal if `foreground` is set.
    pub(crate) fn start_as_job(&self, command: &mut Command, foreground: bool) {
        let in_child = move || {
            let mut none = MaybeUninit::zeroed();
            // SAFETY: the only pointer is to the set on this stack. SIGTTOU is still held back
            // when the terminal is taken, so that call does not stop the process.
            unsafe {
                if foreground {
                    libc::tcsetpgrp(libc::STDIN_FILENO, libc::getpid());
                }
                libc::sigemptyset(none.as_mut_ptr());
                libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
            }
            Ok(())
        };
        // SAFETY: the closure allocates nothing and makes only async-signal-safe calls.
        unsafe { command.process_group(0).pre_exec(in_child) };
    }
}

/// Moves this process into a new user namespace. It must have only one thread.
pub(crate) fn enter_user_namespace() -> io::Result<()> {
    // SAFETY: the call takes no pointer, and this flag leaves the table of descriptors shared.
    match unsafe { libc::unshare(libc::CLONE_NEWUSER) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Starts a process that only waits for the pipe's writing end to be closed.
pub(crate) fn fork_reader(reader: &io::PipeReader, writer: &io::PipeWriter) -> io::Result<Pid> {
    // SAFETY: the child makes only async-signal-safe calls, reads into its own stack, and never
    // returns.
    unsafe {
        match libc::fork() {
            0 => {
                libc::close(writer.as_raw_fd());
                libc::read(reader.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1);
                libc::_exit(0)
            }
            -1 => Err(io::Error::last_os_error()),
            child => Ok(Pid::from_raw_unchecked(child)),
        }
    }
}

/// Tries each call that the seccomp filter must refuse, and gives its name and error.
///
/// The arguments are invalid, so a call that gets through does nothing, and fails in another way
/// than with the filter's `EPERM`.
pub(crate) fn try_forbidden_calls() -> Vec<(&'static str, Option<i32>)> {
    const INVALID: c_long = -1;
    const UPPER_BIT: c_long = 1 << 32;
    let vsock = c_long::from(libc::AF_VSOCK);
    let calls = [
        ("vsock", libc::SYS_socket, vsock, INVALID),
        ("vsock with upper bits set", libc::SYS_socket, vsock | UPPER_BIT, INVALID),
        ("io_uring", libc::SYS_io_uring_setup, 0, 0),
        ("TIOCSTI", libc::SYS_ioctl, INVALID, libc::TIOCSTI as c_long),
        (
            "TIOCSTI with upper bits set",
            libc::SYS_ioctl,
            INVALID,
            libc::TIOCSTI as c_long | UPPER_BIT,
        ),
        ("TIOCLINUX", libc::SYS_ioctl, INVALID, libc::TIOCLINUX as c_long),
        ("a user namespace", libc::SYS_unshare, INVALID, 0),
        ("a keyring", libc::SYS_keyctl, INVALID, 0),
    ];
    let attempt = |(name, number, first, second): (_, c_long, c_long, c_long)| {
        // SAFETY: no argument points to memory, and none of these calls can change anything.
        let result = unsafe { libc::syscall(number, first, second, 0 as c_long) };
        (name, io::Error::last_os_error().raw_os_error().filter(|_| result == -1))
    };
    calls.map(attempt).into()
}
