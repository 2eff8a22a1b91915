//! This module checks that each unit's files can be read.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_work::unit;

use super::DoctorCheck;
use super::damage::{self, Damage, Remedy};

pub(super) fn examine(project: &Project) -> DoctorCheck {
    damage::check("units", units(project), DoctorCheck::warn, "each unit's files can be read")
}

fn units(project: &Project) -> Result<Vec<Damage>> {
    let Ok(repository) = Repository::around(project.root()) else { return Ok(Vec::new()) };
    let damage = |found: unit::ListedUnit| {
        let read = found.unit.and_then(|unit| {
            [unit::SPEC, unit::PLAN]
                .iter()
                .try_for_each(|name| unit.read(&repository, name).map(drop))
        });
        let earlier = format!("git log --all -p -- :/{}", found.id.path());
        Damage::of(read, Remedy::ByHand(format!("edit it; `{earlier}` shows its earlier versions")))
    };
    Ok(unit::list(&repository)?.into_iter().filter_map(damage).collect())
}
