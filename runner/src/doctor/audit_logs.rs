//! This module checks that each audit log is as its proxy wrote it.

use std::fs;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_sandbox::audit;

use super::DoctorCheck;
use super::damage::{self, Damage, Remedy};

pub(super) fn examine(project: &Project) -> DoctorCheck {
    damage::check(
        "logs",
        logs(project),
        DoctorCheck::warn,
        "each audit log is as its proxy wrote it",
    )
}

/// Verifies the project's audit logs. A log is evidence, so nothing mends it.
fn logs(project: &Project) -> Result<Vec<Damage>> {
    let damage = |folder: &SandboxFolder| {
        let path = folder.audit_path();
        // A proxy that never started leaves an empty log, and no head.
        let head = folder.stored_record().ok().and_then(|record| record.head);
        let is_unused = head.is_none() && fs::metadata(&path).is_ok_and(|log| log.len() == 0);
        let verified = audit::verify(&path, head).and_then(|integrity| {
            anyhow::ensure!(
                integrity.ok || is_unused,
                "sandbox {}: {}",
                folder.id(),
                integrity.details.join("; ")
            );
            Ok(())
        });
        let path = path.to_string_lossy();
        let path = shlex::try_quote(&path).unwrap_or_default();
        let fix =
            format!("keep it as evidence; `ringwall report {path}` shows what can be read of it");
        Damage::of(verified, Remedy::ByHand(fix))
    };
    Ok(audit::sandboxes(project)?.iter().filter_map(damage).collect())
}
