//! Limits the system calls that a process may make, with seccomp. The rules are in [`rules`].
//!
//! The filter adds to the engine's profile and does not rely on it.

mod rules;

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::error::Error;
use rules::{RefusedCalls, When};

/// Names the process whose filter is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// The agent may run any program, debuggers included.
    Agent,
    /// The proxy may start threads, but no process and no program.
    Proxy,
    /// The wall has the proxy's limits, and may not connect to anything.
    Wall,
}

/// Refuses the profile's system calls from now on, and sets `no_new_privs`.
///
/// A call through another architecture's entry, such as 32-bit x86, has other numbers that the
/// rules would not match, so it kills the process.
pub fn filter_syscalls(profile: Profile) -> Result<(), Error> {
    let groups: &[&[RefusedCalls]] = match profile {
        Profile::Agent => &[rules::EVERYONE],
        Profile::Proxy => &[rules::EVERYONE, rules::PROXY_AND_WALL],
        Profile::Wall => &[rules::EVERYONE, rules::PROXY_AND_WALL, rules::WALL],
    };
    let mut programs = vec![refuse_x32()];
    // A seccompiler filter has one answer, so each error number gets a filter of its own.
    let mut by_errno = BTreeMap::<i32, Vec<&RefusedCalls>>::new();
    for refusal in groups.iter().copied().flatten() {
        by_errno.entry(refusal.errno).or_default().push(refusal);
    }
    for (errno, refusals) in by_errno {
        programs.push(compile(errno, &refusals).map_err(|error| Error::Seccomp(error.into()))?);
    }
    programs
        .iter()
        .try_for_each(|program| seccompiler::apply_filter(program))
        .map_err(Error::Seccomp)
}

fn compile(errno: i32, refusals: &[&RefusedCalls]) -> Result<BpfProgram, BackendError> {
    let mut calls = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for refusal in refusals {
        for &call in refusal.calls {
            calls.entry(call).or_default().push(rule(refusal.when)?);
        }
    }
    let refuse = SeccompAction::Errno(errno.unsigned_abs());
    SeccompFilter::new(calls, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

fn rule(when: When) -> Result<SeccompRule, BackendError> {
    // The kernel ignores the upper half of each argument that a rule tests. Comparing all 64 bits
    // would let a caller slip past by setting one of them.
    let test = |index, operator, value: u32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value.into())
    };
    SeccompRule::new(match when {
        // This condition always holds. An empty rule could not stand beside other rules for the
        // same call.
        When::Always => vec![test(0, SeccompCmpOp::MaskedEq(0), 0)?],
        When::Is(index, value) => vec![test(index, SeccompCmpOp::Eq, value)?],
        When::IsNoneOf(index, values) => values
            .iter()
            .map(|value| test(index, SeccompCmpOp::Ne, value.cast_unsigned()))
            .collect::<Result<_, _>>()?,
        When::Has(index, flag) => vec![test(index, SeccompCmpOp::MaskedEq(flag.into()), flag)?],
        When::Lacks(index, flag) => vec![test(index, SeccompCmpOp::MaskedEq(flag.into()), 0)?],
    })
}

/// Builds a filter that refuses x32 calls. They come in under x86-64's own architecture with bit 30
/// set in their number, so they pass seccompiler's check and match no rule. No other architecture
/// has numbers that high.
fn refuse_x32() -> BpfProgram {
    const X32_BIT: u32 = 1 << 30;
    const NUMBER_OFFSET: u32 = 0;
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, NUMBER_OFFSET, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::PermissionDenied;
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::thread;

    use rustix::io::Errno;
    use rustix::net::{AddressFamily, SocketType, socket};

    use super::*;

    fn under(profile: Profile, test: impl FnOnce() + Send + 'static) {
        let confined = thread::spawn(move || {
            filter_syscalls(profile).unwrap();
            test();
        });
        confined.join().unwrap();
    }

    fn connect_to_self() -> std::io::Result<TcpStream> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        TcpStream::connect(listener.local_addr()?)
    }

    #[test]
    fn the_agent_runs_programs_but_opens_no_vsock() {
        under(Profile::Agent, || {
            assert!(Command::new("true").status().unwrap().success());
            connect_to_self().unwrap();
            let vsock = socket(AddressFamily::VSOCK, SocketType::STREAM, None);
            assert_eq!(vsock.unwrap_err(), Errno::PERM);
        });
    }

    #[test]
    fn the_proxy_starts_threads_but_no_program() {
        under(Profile::Proxy, || {
            thread::spawn(connect_to_self).join().unwrap().unwrap();
            assert_eq!(Command::new("true").status().unwrap_err().kind(), PermissionDenied);
            // That command was refused when it made a new process. `exec` makes none, so it tests
            // the other rule.
            assert_eq!(Command::new("/missing").exec().kind(), PermissionDenied);
        });
    }

    #[test]
    fn the_wall_listens_but_connects_to_nothing() {
        under(Profile::Wall, || {
            TcpListener::bind("127.0.0.1:0").unwrap();
            assert_eq!(connect_to_self().unwrap_err().kind(), PermissionDenied);
        });
    }
}
