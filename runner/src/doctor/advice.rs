//! This module chooses the fix for a failed trial, which depends on the engine.

use ringwall_docker::{Platform, Product};

/// The snap's own confinement is behind nearly every failure there, whichever trial meets it first.
const LEAVE_THE_SNAP: &str = "the snap of Docker refuses containers that give up privileges, and cannot \
    see hidden folders of your home. Install rootless Podman, or Docker from your distribution's packages";

#[derive(Clone, Copy)]
pub(super) enum Trial {
    Users,
    Limits,
    Mounts,
    Wall,
    Proof,
}

pub(super) fn fix(trial: Trial, platform: &Platform) -> &'static str {
    let is_rootless = platform.is_rootless();
    match trial {
        _ if platform.is_snap => LEAVE_THE_SNAP,
        Trial::Users if is_rootless => {
            "allow one more level of user namespaces: see `sysctl user.max_user_namespaces`, and any \
             seccomp profile that the engine is set up with"
        }
        Trial::Users if platform.product == Product::Podman => {
            "look for `userns`, `apparmor_profile` and `seccomp_profile` in containers.conf"
        }
        Trial::Users => "look for `userns-remap` and `seccomp-profile` in the engine's daemon.json",
        Trial::Limits if is_rootless && platform.cgroups != "2" => {
            "a rootless engine needs version 2 of cgroups: boot with systemd.unified_cgroup_hierarchy=1"
        }
        Trial::Limits if is_rootless => {
            "let users limit their own processes: `sudo systemctl edit user@.service`, write \
             `Delegate=cpu memory pids` under [Service], and log in again"
        }
        Trial::Limits => {
            "turn those cgroup controllers on; on a Raspberry Pi, boot with cgroup_enable=memory"
        }
        Trial::Mounts if platform.is_elsewhere => {
            "to work in place, share the project's folder with the engine's machine, writable and at \
             the same path"
        }
        Trial::Mounts => {
            "run Ringwall on the engine's own machine, outside any container; or set \
             RINGWALL_SHARES=copy, and work on clones"
        }
        Trial::Wall if platform.is_elsewhere => {
            "update the engine's virtual machine: its kernel needs nf_tables, with NAT and `reject`"
        }
        Trial::Wall => "run `sudo modprobe -a nf_tables nft_chain_nat nft_redir nft_reject_inet`",
        Trial::Proof => {
            "see docs/proof.md for that check; in a report, include `ringwall doctor --json`"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_is_the_one_that_works_on_that_engine() {
        let rootless = |cgroups: &str| Platform {
            security: vec!["rootless".into()],
            cgroups: cgroups.into(),
            ..Platform::default()
        };
        let snap = || Platform { is_snap: true, ..Platform::default() };
        let desktop = || Platform { is_elsewhere: true, ..Platform::default() };
        for (trial, platform, word) in [
            (Trial::Limits, rootless("1"), "unified_cgroup_hierarchy"),
            (Trial::Limits, rootless("2"), "Delegate="),
            (Trial::Limits, Platform::default(), "cgroup_enable"),
            (Trial::Wall, Platform::default(), "modprobe"),
            (Trial::Wall, desktop(), "virtual machine"),
            (Trial::Mounts, desktop(), "share the project's folder"),
            (Trial::Wall, snap(), "snap"),
            (Trial::Users, snap(), "snap"),
        ] {
            assert!(fix(trial, &platform).contains(word), "{word}");
        }
    }
}
