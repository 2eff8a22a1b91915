//! Checks the container's memory, CPU and process limits, as the kernel's cgroups hold them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ringwall_protocol::page::Settings;
use rustix::process::{Resource, getrlimit};

use super::checks::{CheckResult, Observation};
use crate::confinement::own_process_limit;
use crate::files::open_for_writing;

const MIB: u64 = 1 << 20;

/// A limit this high is none, since version 1 of cgroups shows "no memory limit" as the largest
/// number of pages.
const NO_MEMORY_LIMIT: u64 = 1 << 62;

/// The engine rounds a share of CPUs to microseconds in each period.
const CPU_ROUNDING: f64 = 0.001;

#[derive(Debug, PartialEq)]
struct Limits {
    memory: u64,
    cpus: f64,
    pids: u64,
}

pub(super) fn check(settings: Option<&Settings>) -> CheckResult {
    let membership = fs::read_to_string("/proc/self/cgroup").context("cannot read the cgroups")?;
    let groups = Cgroups { mount: Path::new("/sys/fs/cgroup"), membership: &membership };
    let own_limit = own_process_limit().and_then(|_| getrlimit(Resource::Nproc).maximum);
    let Limits { memory, cpus, pids } = groups.limits(own_limit)?;
    let detail = format!("{} MiB of memory, {cpus} CPUs, {pids} processes", memory / MIB);
    if let Some(allowed) = settings {
        ensure!(
            memory <= allowed.memory && cpus <= allowed.cpus + CPU_ROUNDING && pids <= allowed.pids,
            "the container has {detail}, but the policy allows {} MiB, {} and {}",
            allowed.memory / MIB,
            allowed.cpus,
            allowed.pids
        );
    }
    let can_raise =
        groups.file("pids", "pids.max").is_some_and(|file| open_for_writing(file).is_ok());
    ensure!(!can_raise, "the agent can raise its own limits");
    Ok(Observation::Pass(detail))
}

struct Cgroups<'a> {
    mount: &'a Path,
    /// This is the text of /proc/self/cgroup.
    membership: &'a str,
}

impl Cgroups<'_> {
    /// Reads each limit from the file of cgroups version 2, or else from that of version 1. The
    /// values "max" and -1 mean that there is no limit, and do not parse. `own_limit` is the
    /// one on processes that init has set.
    fn limits(&self, own_limit: Option<u64>) -> anyhow::Result<Limits> {
        let number = |controller, name, column| -> Option<u64> {
            let text = fs::read_to_string(self.file(controller, name)?).ok()?;
            text.split_whitespace().nth(column)?.parse().ok()
        };
        let memory = number("memory", "memory.max", 0)
            .or_else(|| number("memory", "memory.limit_in_bytes", 0))
            .filter(|&bytes| bytes < NO_MEMORY_LIMIT);
        let quota = number("cpu", "cpu.max", 0).or_else(|| number("cpu", "cpu.cfs_quota_us", 0));
        let period = number("cpu", "cpu.max", 1).or_else(|| number("cpu", "cpu.cfs_period_us", 0));
        let cpus = quota.zip(period).map(|(quota, period)| quota as f64 / period as f64);
        let pids = number("pids", "pids.max", 0).into_iter().chain(own_limit).min();
        let missing = |what| format!("the container has no limit on {what}");
        Ok(Limits {
            memory: memory.with_context(|| missing("memory"))?,
            cpus: cpus.with_context(|| missing("CPUs"))?,
            pids: pids.with_context(|| missing("processes"))?,
        })
    }

    /// Gives the path of a controller's file. An engine mounts either the whole tree or only the
    /// container's own group.
    fn file(&self, controller: &str, name: &str) -> Option<PathBuf> {
        let path_of = |wanted| {
            self.membership.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|name| name == wanted).then_some(path)
            })
        };
        let (top, path) = match path_of(controller) {
            Some(path) => (self.mount.join(controller), path),
            None => (self.mount.to_owned(), path_of("")?),
        };
        let own = top.join(path.trim_start_matches('/'));
        Some(if own.is_dir() { own } else { top }.join(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(membership: &str, files: &[(&str, &str)]) -> Result<Limits, String> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Cgroups { mount: mount.path(), membership }.limits(None).map_err(|error| error.to_string())
    }

    #[test]
    fn both_cgroup_versions_are_read_and_each_missing_limit_is_named() {
        let v1 = [
            ("memory/memory.limit_in_bytes", "4096", "9223372036854771712", "memory"),
            ("cpu/cpu.cfs_quota_us", "150000", "-1", "CPUs"),
            ("cpu/cpu.cfs_period_us", "100000", "", "CPUs"),
            ("pids/pids.max", "64", "max", "processes"),
        ];
        let v2 = [
            ("memory.max", "4096", "max", "memory"),
            ("cpu.max", "150000 100000", "max 100000", "CPUs"),
            ("pids.max", "64", "max", "processes"),
        ];
        let v2_whole_tree = [
            ("docker/c/memory.max", "4096", "max", "memory"),
            ("docker/c/cpu.max", "150000 100000", "max 100000", "CPUs"),
            ("docker/c/pids.max", "64", "max", "processes"),
        ];
        for (membership, rows) in [
            ("3:pids:/docker/c\n2:cpu,cpuacct:/docker/c\n1:memory:/docker/c\n0::/\n", &v1[..]),
            ("0::/\n", &v2),
            ("0::/docker/c\n", &v2_whole_tree),
        ] {
            let files: Vec<_> = rows.iter().map(|row| (row.0, row.1)).collect();
            assert_eq!(
                limits(membership, &files),
                Ok(Limits { memory: 4096, cpus: 1.5, pids: 64 })
            );
            for &(name, _, unlimited, what) in rows {
                let files = [&files[..], &[(name, unlimited)]].concat();
                assert!(limits(membership, &files).unwrap_err().ends_with(what), "{name}");
            }
        }
    }
}
