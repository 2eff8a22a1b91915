//! Says what a machine offers a sandbox.

use ringwall_confine::{Files, Landlock};
use ringwall_protocol::page::{Report, Status};
use serde::Serialize;

use crate::confinement::Confinement;
use crate::proof;

#[derive(Serialize)]
pub(crate) struct Features {
    /// This is the version of the kernel's Landlock, if it has one.
    landlock: Option<u8>,
    seccomp: bool,
    #[serde(flatten)]
    report: Report,
}

impl Features {
    /// After this, the process can open no file.
    pub(crate) fn of_machine(confinement: &Confinement) -> anyhow::Result<Self> {
        let report = proof::of_machine(confinement);
        let seccomp =
            report.checks.iter().any(|check| check.id == "seccomp" && check.status == Status::Pass);
        let landlock = match Files::default().enforce()? {
            Landlock::Enforced { abi } => Some(abi),
            Landlock::Unavailable => None,
        };
        Ok(Self { landlock, seccomp, report })
    }
}
