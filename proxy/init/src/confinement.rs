//! Before anything else, init becomes the agent's user, and gives up capabilities and system calls.
//! The limits on files follow as soon as the policy is known: see [`crate::files`].

use std::collections::BTreeSet;
use std::env;

use anyhow::{Context, ensure};
use ringwall_confine::{Profile, drop_capabilities, filter_syscalls, held_capabilities, users};
use ringwall_protocol::pod::PIDS_VARIABLE;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, geteuid, getpid, getrlimit, set_dumpable_behavior,
    setrlimit,
};

use crate::sys;

/// On a rootless engine init starts as the container's root, and this holds the `UID:GID` to become.
const USER_VARIABLE: &str = "RINGWALL_USER";

/// The kernel asks for this capability of a process that gives root another number.
const RENUMBERING_CAPABILITY: &str = "CAP_SETFCAP";

/// Shows that this process is confined, and keeps what was true just before.
pub(crate) struct Confinement {
    /// The container was given these capabilities, and had no need of them.
    pub(crate) given: BTreeSet<String>,
}

impl Confinement {
    /// Confines this process. It must be called before any thread starts.
    pub(crate) fn apply() -> anyhow::Result<Self> {
        let mut given = held_capabilities()?;
        if let Some(user) = user_to_become() {
            leave_root(&user).with_context(|| format!("cannot become the user {user}"))?;
            given.remove(RENUMBERING_CAPABILITY);
        }
        if let Some(pids) = own_process_limit() {
            let limit =
                Some(getrlimit(Resource::Nproc).maximum.map_or(pids, |most| most.min(pids)));
            setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?;
        }
        drop_capabilities()?;
        // The agent has init's uid. This keeps it from tracing init or reading its memory.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        filter_syscalls(Profile::Agent)?;
        Ok(Self { given })
    }
}

/// Gives the limit on processes that init itself must set, as in a pod, whose cgroup limits only the
/// whole. The kernel counts a user's processes in each user namespace apart, so it needs one.
pub(crate) fn own_process_limit() -> Option<u64> {
    let pids = env::var(PIDS_VARIABLE).ok()?.parse().ok()?;
    users::root_is_mapped().ok()?.then_some(pids)
}

fn user_to_become() -> Option<String> {
    env::var(USER_VARIABLE).ok().filter(|user| geteuid().is_root() && !user.is_empty())
}

/// Tells whether this process must leave its work to a child. crun starts each later process of a
/// container in the first one's user namespace, and as the container's user, who must exist there.
pub(crate) fn must_stay_root() -> bool {
    getpid().is_init() && user_to_become().is_some()
}

/// Confines a first process that stays root, and only looks after its child. Landlock would keep it
/// from signalling that child.
pub(crate) fn confine_first_process() -> anyhow::Result<()> {
    drop_capabilities()?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(filter_syscalls(Profile::Wall)?)
}

fn leave_root(user: &str) -> anyhow::Result<()> {
    let (uid, gid) = user.split_once(':').context("it is not UID:GID")?;
    // The machine's own root would still own the machine's files under any other number.
    ensure!(
        users::root_is_mapped()?,
        "this container was described for a rootless engine, but its root is the machine's root. \
         Under Compose, run `ringwall policy apply` with the engine that you use"
    );
    sys::enter_user_namespace().context("the engine or the kernel refuses a user namespace")?;
    Ok(users::number_own_user(uid.parse()?, gid.parse()?)?)
}
