//! Lists the system calls that are refused, each with its reason.

use libc::*;

/// Makes each of `calls` fail with `errno` when its arguments match `when`.
pub(super) struct RefusedCalls {
    pub(super) calls: &'static [c_long],
    pub(super) when: When,
    pub(super) errno: c_int,
}

/// Tests one argument of a call, which is given by its index.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    Is(u8, u32),
    IsNoneOf(u8, &'static [c_int]),
    Has(u8, u32),
    Lacks(u8, u32),
}

const fn refuse(calls: &'static [c_long], when: When) -> RefusedCalls {
    RefusedCalls { calls, when, errno: EPERM }
}

/// These calls are refused to the agent, the proxy and the wall.
pub(super) const EVERYONE: &[RefusedCalls] = &[
    // AF_VSOCK reaches the hypervisor whatever the network namespace. The other families that are
    // left out are kernel code that no development tool needs.
    refuse(
        &[SYS_socket, SYS_socketpair],
        When::IsNoneOf(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]),
    ),
    // io_uring opens sockets without making the system calls that this filter sees.
    refuse(&[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register], When::Always),
    // These type into the terminal, where the user's own shell would read it.
    refuse(&[SYS_ioctl], When::Is(1, TIOCSTI as u32)),
    refuse(&[SYS_ioctl], When::Is(1, TIOCLINUX as u32)),
    // A new user namespace comes with every capability, and so with most of the kernel's surface.
    refuse(&[SYS_clone, SYS_unshare], When::Has(0, CLONE_NEWUSER as u32)),
    // The flags of clone3 are in memory, which a filter cannot read. On ENOSYS, libc uses clone.
    RefusedCalls { calls: &[SYS_clone3], when: When::Always, errno: ENOSYS },
    // Joining another namespace would give another network and another set of files.
    refuse(&[SYS_setns], When::Always),
    // Paths are made read-only or hidden by mounts, so no mount may be changed.
    refuse(
        &[
            SYS_mount,
            SYS_umount2,
            SYS_pivot_root,
            SYS_open_tree,
            SYS_move_mount,
            SYS_mount_setattr,
            SYS_fsopen,
            SYS_fsconfig,
            SYS_fsmount,
            SYS_fspick,
        ],
        When::Always,
    ),
    // A file handle names a file without passing through any mount.
    refuse(&[SYS_open_by_handle_at], When::Always),
    // Keyrings belong to a uid, and the agent has the uid of a person on the host.
    refuse(&[SYS_add_key, SYS_keyctl, SYS_request_key], When::Always),
    // These calls are the usual first steps of a kernel exploit.
    refuse(&[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd], When::Always),
    // The kernel's log tells of the host and of other containers.
    refuse(&[SYS_syslog], When::Always),
    // These change the host's kernel. They need a capability too, so this is a second lock.
    refuse(
        &[
            SYS_init_module,
            SYS_finit_module,
            SYS_delete_module,
            SYS_kexec_load,
            SYS_reboot,
            SYS_swapon,
            SYS_swapoff,
            SYS_acct,
        ],
        When::Always,
    ),
];

/// These calls are also refused to the proxy and the wall, which the agent's traffic reaches.
pub(super) const PROXY_AND_WALL: &[RefusedCalls] = &[
    // Neither runs a program once it is set up.
    refuse(&[SYS_execve, SYS_execveat], When::Always),
    // Both may start a thread, but not a process.
    refuse(&[SYS_clone], When::Lacks(0, CLONE_THREAD as u32)),
    #[cfg(target_arch = "x86_64")]
    refuse(&[SYS_fork, SYS_vfork], When::Always),
    // Neither looks into another process.
    refuse(
        &[SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd],
        When::Always,
    ),
];

/// These calls are also refused to the wall.
pub(super) const WALL: &[RefusedCalls] = &[
    // The wall only listens.
    refuse(&[SYS_connect], When::Always),
];
